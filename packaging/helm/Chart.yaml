apiVersion: v2
name: lateen
description: A monitor of the cluster's network, and network functions as resources
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
