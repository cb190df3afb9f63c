site_name: poe-embed
site_description: Turn answers like "A is more like B than C" into a map of the items.
use_directory_urls: false  # So that site/index.html opens from the disk.
exclude_docs: |
  hooks.py
  __pycache__/
not_in_nav: /source/

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/hooks.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., graphs, kernels]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}  # tests/test_project.py checks the docstrings.
            preload_modules: [poe_graphs, poe_kernels]
            heading_level: 1
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - install.md
  - Tutorials: [tutorial.md, pipeline.md]
  - How to: [kernels.md, weights.md, encoders.md, choosing.md, hardware.md, asking.md, figures.md, people.md, axes.md, scaling.md, cblearn.md]
  - Explanation: [methods.md, questions.md, trust.md, mathematics.md, papers.md]
  - For developers: [architecture.md, checks.md]
  - Reference: [formats.md, reference.md, benchmarks.md]  # docs/hooks.py adds the API.
