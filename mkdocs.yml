# The docs site: `mkdocs serve` or `mkdocs build`. docs/site.py finds the pages and orders them.
site_name: fasttraj
site_dir: build/site
strict: true
hooks: [docs/site.py]
exclude_docs: |
  site.py
  __pycache__/
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md, fasttraj]

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: readthedocs
  navigation_depth: 2

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/site.py:OptionDefaults]
            heading_level: 2
            inherited_members: [replace, save]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
