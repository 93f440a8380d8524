# Written by `easyfabric generate` from metadata/Objects/Sales/products.yaml. Edit that instead.
models:
- name: silver_his_int_products
  description: 'One row for each product in the catalogue.


    One row for each version of each key, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: his
    alias: int_products
    tags:
    - silver
    - internal
    - int_products
  columns:
  - name: ProductID
    description: The product's number in the ERP system.
  - name: ProductName
    description: The name in the catalogue.
  - name: Category
    description: Coffee, Tea or Equipment.
  - name: Barcode
    description: Text, so that its leading zeros stay.
  - name: ListPrice
    description: The price before discounts, in euros.
  - name: IsOrganic
    description: Whether it is certified as organic.
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
  - name: SYSTEMSOURCEKEY
    description: The key as Bronze holds it, which ties a row's versions together.
- name: silver_dbo_int_products
  description: 'One row for each product in the catalogue.


    One row for each current row of the source, converted.'
  config:
    materialized: object_table
    database: Silver
    schema: dbo
    alias: int_products
    tags:
    - silver
    - internal
    - int_products
  data_tests:
  - unique_key:
      name: unique_key_silver_dbo_int_products
      arguments:
        columns:
        - ProductID
        integer_column: ProductID
  columns:
  - name: ProductID
    description: The product's number in the ERP system.
  - name: ProductName
    description: The name in the catalogue.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: Category
    description: Coffee, Tea or Equipment.
  - name: Barcode
    description: Text, so that its leading zeros stay.
  - name: ListPrice
    description: The price before discounts, in euros.
    quote: true
    data_tests:
    - not_null:
        config:
          severity: warn
  - name: IsOrganic
    description: Whether it is certified as organic.
  - name: SYSTEMSTATETIMESTAMP
    description: 'When this version was loaded: YYYYMMDDHHMMSS in UTC, negative for a delete.'
