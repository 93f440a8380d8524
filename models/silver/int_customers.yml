# Written by `easyfabric generate` from metadata/Objects/Sales/customers.yaml. Edit that instead.
models:
- name: silver_his_int_customers
  description: 'One row for each company that buys from us.


    One row for each version of each key, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: his
    alias: int_customers
    tags:
    - silver
    - internal
    - int_customers
  columns:
  - name: CustomerID
    description: The customer's number in the ERP system.
  - name: CustomerName
    description: The company's trading name.
  - name: Segment
    description: Hospitality, Office or Retail.
  - name: City
    description: The city of the delivery address.
  - name: CountryCode
    description: The ISO 3166 code of its country.
  - name: CreditLimit
    description: The most it may owe, in euros. Empty for customers who pay in advance.
  - name: CustomerSince
    description: The day of its first order.
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
  - name: SYSTEMSOURCEKEY
    description: The key as Bronze holds it, which ties a row's versions together.
- name: silver_dbo_int_customers
  description: 'One row for each company that buys from us.


    One row for each current row of the source, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: dbo
    alias: int_customers
    tags:
    - silver
    - internal
    - int_customers
  data_tests:
  - unique_key:
      name: unique_key_silver_dbo_int_customers
      arguments:
        columns:
        - CustomerID
        integer_column: CustomerID
  columns:
  - name: CustomerID
    description: The customer's number in the ERP system.
  - name: CustomerName
    description: The company's trading name.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: Segment
    description: Hospitality, Office or Retail.
  - name: City
    description: The city of the delivery address.
  - name: CountryCode
    description: The ISO 3166 code of its country.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: CreditLimit
    description: The most it may owe, in euros. Empty for customers who pay in advance.
  - name: CustomerSince
    description: The day of its first order.
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
