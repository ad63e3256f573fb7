apiVersion: v2
name: slotkeep
description: A Solana transaction store that loses nothing and proves what it covers.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
