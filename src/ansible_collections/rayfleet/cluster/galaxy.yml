---
namespace: rayfleet
name: cluster
version: 0.1.0
description: Run Ray on your own machines, each with its own resources, and prove that it matches.
readme: README.md
authors:
  - The rayfleet maintainers
license:
  - Apache-2.0
tags:
  - infrastructure
  - linux
