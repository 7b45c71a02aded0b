name: site
runtime: python
options:
  refresh: always
