# For `make ensembles`. docs/building.md says what a cluster needs. Time and memory are set by each rule.
executor: slurm
jobs: 100
# A job that ran out of time or memory starts again with more, and keeps the fits that it had finished.
retries: 2
keep-going: true
latency-wait: 60
config:
  - batch=2 # catalogues fitted in one job

# Where the cluster's defaults do not do:
# default-resources:
#   slurm_account: NAME
#   slurm_partition: NAME
