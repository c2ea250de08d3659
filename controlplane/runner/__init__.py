"""The process that runs one deployment, so that an NF which fails takes nothing else with it."""
