# Written by `easyfabric generate` from metadata/Objects/Sales/orderlines.yaml. Edit that instead.
models:
- name: silver_his_web_orderlines
  description: 'One row for each line of an order.


    One row for each version of each key, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: his
    alias: web_orderlines
    tags:
    - silver
    - webshop
    - web_orderlines
  columns:
  - name: OrderID
    description: The order that the line is on.
  - name: LineNumber
    description: Its place on the order, from 1.
  - name: ProductID
    description: The product ordered.
  - name: Quantity
    description: The number of units.
  - name: UnitPrice
    description: The price of one unit after discounts, in euros.
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
  - name: SYSTEMSOURCEKEY
    description: The key as Bronze holds it, which ties a row's versions together.
- name: silver_dbo_web_orderlines
  description: 'One row for each line of an order.


    One row for each current row of the source, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: dbo
    alias: web_orderlines
    tags:
    - silver
    - webshop
    - web_orderlines
  data_tests:
  - unique_key:
      name: unique_key_silver_dbo_web_orderlines
      arguments:
        columns:
        - OrderID
        - LineNumber
        integer_column: OrderID
  columns:
  - name: OrderID
    description: The order that the line is on.
  - name: LineNumber
    description: Its place on the order, from 1.
  - name: ProductID
    description: The product ordered.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: Quantity
    description: The number of units.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: UnitPrice
    description: The price of one unit after discounts, in euros.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
