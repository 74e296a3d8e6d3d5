site_name: streamrules
site_description: Readable decision rules from drifting data streams

theme:
  variant: classic
  font: false  # So that a reader's browser asks no other site for anything.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

nav:
  - Start here: index.md
  - Tutorials:
      - For researchers: paper.md
      - A researcher's notebook: notebooks/researcher.md
      - For analysts: tutorial.md
      - An analyst's notebook: notebooks/analyst.md
  - Study stream learners:
      - Write a study: experiments.md
      - Write your own learner: plugins.md
      - Watch rules: watching.md
      - Score drift detectors: drift.md
      - Run MOA: moa.md
      - Scale out: scaling-out.md
  - From data to a card:
      - Read your data: input.md
      - Start from raw events: events.md
      - Learn from an event log: event-logs.md
      - Add history: history.md
      - Give each option once: recipe.md
      - Fit a card on one page: fit.md
      - Shape and review a card: shaping.md
      - Validate a card: validation.md
      - Use a card: cards.md
      - Predict a number: regression.md
      - Export and decide: decisions.md
      - Serve a model: serve.md
      - Keep decisions on record: store.md
      - Read the alerts: alerts.md
  - Reference:
      - command-line.md
      - learners.md
      - streams.md
      - evaluation.md
      - model-files.md
      - API:
          - api/learners.md
          - api/rules.md
          - api/data.md
          - api/evaluators.md
          - api/batch.md
      - Changes: changes.md
  - Methods:
      - page.md
      - scorecard.md
      - idra.md
      - vfdr.md
      - monotone.md
      - benchmarks.md
      - studies.md
      - alternatives.md
      - design.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.superfences
  - pymdownx.snippets: { check_paths: true }
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [.ci/links.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            # Our packages call each other by these names, but they are not public.
            filters:
              - "!^_"
              - "!^(answer|awaits_edges|blueprint|decides_by_costs|design_text|exhibits|fitted_rules|habits|policy|record_text|with_record|scales_|baseline_lines|calendar_features|counted|history_features|event_features|key_in|files|file_name|fit_block|itemised_one|changes_features|check_row|check_settings|codes|derived|read_for|timing|period|prepared|scale|set_aside|validate_examples|checked|current_card|decide_many|expect_delay|expect_order|expect_stream|headline|key_history|known_task|lines|n_bytes|n_nodes|only_relays_horizon|relabelled|run_batch|run_block|schema|score_columns|setting|transform_batch|transform_block)$"
