site_name: harmonium
site_description: Fast restricted Boltzmann machines and deep belief networks, checked against exact answers
strict: true
use_directory_urls: false
exclude_docs: |
  /*.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/hooks.py]

theme:
  name: readthedocs
  navigation_depth: 3
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true

nav:
  - Quick start: index.md
  - Gallery: gallery.md
  - Guides:
      - features.md
      - likelihood.md
      - anomalies.md
      - tables.md
      - predict.md
      - deep.md
      - images.md
      - series.md
      - recommender.md
      - topics.md
      - sequences.md
      - couplings.md
      - serving.md
      - training.md
  - Theory: theory.md
  - Reference:
      - api.md
      - command.md
      - data-files.md
      - model-file.md
      - scale.md
      - limits.md
      - benchmarks.md
      - architecture.md
