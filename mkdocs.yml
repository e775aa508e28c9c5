site_name: coins-env
strict: true
use_directory_urls: false  # so that the built site also opens from disk
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
exclude_docs: tools/
hooks: [docs/tools/hooks.py]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - toc: {permalink: true}
nav:
  - Home: index.md
  - Tutorials:
      - tutorial-agent.md
      - tutorial-prompt.md
      - tutorial-algorithm.md
  - Guides:
      - policies.md
      - environments.md
      - training.md
      - algorithms.md
      - classic.md
      - prompts.md
      - text.md
      - talk.md
      - evaluation.md
      - studies.md
      - analysis.md
      - forks.md
      - watching.md
      - hosting.md
      - architecture.md
  - Reference:
      - rules.md
      - api.md
      - commands.md
      - keys.md
      - formats.md
      - glossary.md
      - relatives.md
      - changelog.md
  - Results:
      - speed.md
      - cooperation.md
