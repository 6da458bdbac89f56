project:
  type: website
format:
  html:
    toc: true
    html-math-method: mathml # readable offline
website:
  search: true
  sidebar:
    style: floating
metadata-files: [nbdev.yml, sidebar.yml]
