# Copy to .github/, so that actionlint knows the runner's label.
self-hosted-runner:
  labels: [ipu]
