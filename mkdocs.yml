site_name: riata
# Nothing is loaded from the network. Instant navigation stays off: a lesson's script needs a full page load.
theme:
  name: material
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.prune
extra_css:
  - manual.css
exclude_docs: "*.py*"
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
hooks:
  - docs/lessons_hook.py
  - docs/reference_hook.py
  - docs/examples_hook.py
  - docs/formulas_hook.py
  - docs/search_hook.py
  - docs/tables_hook.py
nav:
  - index.md
  - Common tasks:
      - lasso.md
      - logistic.md
      - cross-validation.md
      - counts.md
      - survival.md
      - groups.md
      - signals.md
      - frames.md
      - estimators.md
      - inference.md
      - saving.md
      - workflow.md
      - custom.md
  - More models:
      - models.md
      - losses.md
      - svm.md
      - additive.md
      - cookbook.md
  - Going further:
      - selection.md
      - certificates.md
      - scale.md
      - cvxpy.md
      - testing.md
      - file-format.md
      - moving.md
  - Learning:
      - teaching.md
      - lessons/1_soft_thresholding.md
      - lessons/2_bound_and_lagrangian.md
      - lessons/3_coordinate_descent.md
      - lessons/4_group_conditions.md
      - lessons/5_fused_dual.md
      - lessons/6_support_vectors.md
      - lessons/7_scad_and_mcp.md
      - lessons/8_your_own_model.md
      - gallery.md
      - data.md
  - Reference: # docs/reference_hook.py adds a page for each public name
      - All names: reference.md
  - The project:
      - architecture.md
      - benchmarks.md
      - limits.md
plugins:
  - search:
      # A dot parts words, except in a name such as `ri.lasso`, `fit.predict` or `model.cv`.
      separator: '[\s,:;!?=\[\]()"/-]+|(?<!\b(?:ri|[Ff]it|[Mm]odel|[Pp]ath))\.(?!\d)|\.(?!\w)|&[lg]t;'
      fields:
        tags: {boost: 1000.0} # as much as a title
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/inherited_args.py]
            heading_level: 1
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            separate_signature: true
            merge_init_into_class: true
            # Private names, and what only riata's own code uses
            filters: ["!^_", "!^(extent|point|of|notes|ranked|without_folds)$"]
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
