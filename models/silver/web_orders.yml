# Written by `easyfabric generate` from metadata/Objects/Sales/orders.yaml. Edit that instead.
models:
- name: silver_his_web_orders
  description: 'One row for each order in the web shop.


    One row for each version of each key, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: his
    alias: web_orders
    tags:
    - silver
    - webshop
    - web_orders
  columns:
  - name: OrderID
    description: The order's number.
  - name: CustomerID
    description: The customer who ordered.
  - name: OrderDate
    description: The day of the order.
  - name: Status
    description: open, shipped or delivered. A cancelled order leaves the export.
  - name: ShippedAt
    description: When it left the warehouse, in UTC. Empty while it is open.
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
  - name: SYSTEMSOURCEKEY
    description: The key as Bronze holds it, which ties a row's versions together.
- name: silver_dbo_web_orders
  description: 'One row for each order in the web shop.


    One row for each current row of the source, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: dbo
    alias: web_orders
    tags:
    - silver
    - webshop
    - web_orders
  data_tests:
  - unique_key:
      name: unique_key_silver_dbo_web_orders
      arguments:
        columns:
        - OrderID
        integer_column: OrderID
  columns:
  - name: OrderID
    description: The order's number.
  - name: CustomerID
    description: The customer who ordered.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: OrderDate
    description: The day of the order.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: Status
    description: open, shipped or delivered. A cancelled order leaves the export.
  - name: ShippedAt
    description: When it left the warehouse, in UTC. Empty while it is open.
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
