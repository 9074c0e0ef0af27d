site_name: scalers
use_directory_urls: false
docs_dir: build/pages

theme:
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/site_pages.py:FenceExamples]
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            heading_level: 3
            members: false
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/choosing-steps.md
      - guides/migrating.md
      - guides/daily-pipeline.md
      - guides/clusters.md
      - guides/time-series.md
      - guides/serving.md
      - guides/scikit-learn.md
      - guides/drift.md
      - guides/own-method.md
  - Reference:
      - reference/python.md
      - reference/methods.md
      - reference/command-line.md
      - reference/config.md
      - reference/datasets.md
      - reference/artifact.md
      - reference/sql.md
      - reference/onnx.md
      - reference/limits.md
  - Project:
      - performance.md
      - architecture.md
      - development.md
