# book/build.py adds the pages and the sidebar.
site_name: fewmed
site_description: Medical image segmentation when labels are scarce
use_directory_urls: false # so that the pages also open from a disk
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false # nothing is fetched from elsewhere
  palette: { primary: blue grey, accent: deep orange }
  features: [navigation.indexes, navigation.footer, navigation.prune, content.code.copy, toc.follow]
extra: { generator: false }
extra_css: [style.css]
hooks: [hooks.py]
markdown_extensions:
  - attr_list
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.details
  - pymdownx.superfences
