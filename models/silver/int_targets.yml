# Written by `easyfabric generate` from metadata/Objects/Sales/targets.yaml. Edit that instead.
models:
- name: silver_his_int_targets
  description: 'One sales target for each country and month.


    One row for each version of each key, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: his
    alias: int_targets
    tags:
    - silver
    - internal
    - int_targets
  columns:
  - name: TargetID
    description: The target's number in the planning sheet.
  - name: CountryCode
    description: The country that the target is for.
  - name: Year
    description: The calendar year.
  - name: Month
    description: The month, from 1 to 12.
  - name: Revenue
    description: The revenue to reach, in euros.
  - name: ExampleNumber_convert
    description: The week in which the target is reviewed. The sheet writes week 20 as W20.
  - name: Date
    description: The first day of the month.
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
  - name: SYSTEMSOURCEKEY
    description: The key as Bronze holds it, which ties a row's versions together.
- name: silver_dbo_int_targets
  description: 'One sales target for each country and month.


    One row for each current row of the source, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: dbo
    alias: int_targets
    tags:
    - silver
    - internal
    - int_targets
  data_tests:
  - unique_key:
      name: unique_key_silver_dbo_int_targets
      arguments:
        columns:
        - TargetID
        integer_column: TargetID
  columns:
  - name: TargetID
    description: The target's number in the planning sheet.
  - name: CountryCode
    description: The country that the target is for.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: Year
    description: The calendar year.
  - name: Month
    description: The month, from 1 to 12.
  - name: Revenue
    description: The revenue to reach, in euros.
  - name: ExampleNumber_convert
    description: The week in which the target is reviewed. The sheet writes week 20 as W20.
  - name: Date
    description: The first day of the month.
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
