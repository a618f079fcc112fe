# `make docs` stages the notebooks as Markdown in _proc/, adds reference/, and renders them with these settings.
project:
  type: website
  render: ["**/*.md", "!course/"]
  resources: ["course/**"] # notebooks, slides and downloads, as they are

lightbox: true # a figure enlarges on a click

format:
  html:
    theme: default # loads no web fonts
    css: site.css
    include-after-body: _search.html # from website/search.js
    toc: true
    code-overflow: wrap
    html-math-method: mathml # needs no script
    html-table-processing: none
    grid:
      sidebar-width: 250px
      body-width: 1000px # room for 120 columns of code
      margin-width: 190px
      gutter-width: 1rem

website:
  title: empulse_nb
  page-navigation: true
  navbar:
    search: true
    left:
      - text: Learn
        href: learn.md
      - text: Teach
        href: teaching/01_kit.md
      - text: Guide
        href: guide.md
      - text: Chapters
        href: reading_path.md
      - text: Notes
        href: notes.md
      - text: Reference
        href: reference.md

metadata-files: [sidebar.yml] # written from the folders of nbs/
