# The least that runs: a simulated chain, and the bundled servers.
image: { repository: registry.example.com/slotkeep }
network: simulated
