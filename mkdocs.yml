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
  - Guides for any player:
      - policies.md
      - evaluation.md
      - profiles.md
      - watching.md
      - review.md
      - search.md
      - hosting.md
      - architecture.md
  - Guides for learners:
      - training.md
      - environments.md
      - algorithms.md
      - classic.md
  - Guides for language models:
      - prompts.md
      - studies.md
      - analysis.md
      - framings.md
      - talk.md
      - harness.md
      - finetuning.md
  - Reference:
      - rules.md
      - api.md
      - commands.md
      - keys.md
      - formats.md
      - upgrading.md
      - glossary.md
      - relatives.md
      - changelog.md
  - Results:
      - results.md
      - results-speed.md
      - results-learners.md
      - results-models.md
