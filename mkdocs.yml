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
  - The RBM:
      - Guide: guide.md
      - Training: training.md
      - Likelihood and sampling: likelihood.md
      - Plots: plots.md
  - Your data:
      - Tables and gaps: tables.md
      - Filling gaps: imputer.md
      - Sequences: sequences.md
      - Ratings: recommender.md
      - Documents: topics.md
  - Deep models:
      - Overview: deep-models.md
      - DBN: dbn.md
      - DBNClassifier: dbn-classifier.md
      - DBNRegressor: regressor.md
      - DeepAutoencoder: autoencoder.md
      - RBMClassifier: rbm-classifier.md
      - Using a model elsewhere: serving.md
  - Reference:
      - Theory: theory.md
      - API: api.md
      - The command: command.md
      - Data files: data-files.md
      - The model file: model-file.md
      - GPUs and several machines: scale.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
