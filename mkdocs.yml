site_name: mjxsim
site_dir: build/docs
strict: true
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - tutorial.md
  - scans.md
  - tasks.md
  - training.md
  - networks.md
  - integrations.md
  - scaling.md
  - rendering.md
  - physics.md
  - formats.md
  - conventions.md
  - api.md
  - performance.md
  - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            filters: ["!^_", "!^tree_", "^__(call|getitem|len)__$"]
            heading_level: 2
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
