site_name: riata
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py*"
markdown_extensions:
  - pymdownx.snippets:
      check_paths: true
hooks:
  - docs/lessons_hook.py
nav:
  - index.md
  - Models:
      - models.md
      - losses.md
      - survival.md
      - svm.md
      - groups.md
      - additive.md
      - signals.md
      - custom.md
      - cookbook.md
  - Using them:
      - certificates.md
      - selection.md
      - frames.md
      - estimators.md
      - pickles.md
      - scale.md
      - cvxpy.md
      - testing.md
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
  - The project:
      - reference.md
      - architecture.md
      - benchmarks.md
      - limits.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/inherited_args.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            inherited_members: true
            merge_init_into_class: true
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
