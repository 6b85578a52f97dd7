site_name: Foreshock
site_dir: out/docs
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.superfences]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Learn: [tutorial.md, maintenance.md, notebook.md, alternatives.md, glossary.md]
  - Read: [input.md, text-logs.md, fleet.md]
  - Results: [alerts.md, importance.md, risk.md, counts.md, waits.md, graphs.md, pages.md, delivery.md, records.md]
  - Run: [configuration.md, options.md, python.md, intake.md, kafka.md, retraining.md, operations.md]
  - Models: [models.md, graphical-models.md, hawkes.md, neural-models.md, lantern.md]
  - Develop: [architecture.md, contributing.md, benchmarks.md]
