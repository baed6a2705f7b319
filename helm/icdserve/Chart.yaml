apiVersion: v2
name: icdserve
description: ICD codes from clinical notes, each with a probability and the words that support it
type: application
version: 0.1.0
appVersion: 0.2.0.dev0
kubeVersion: ">=1.31.0-0"
keywords: [icd-10, clinical-coding, triton, grpc]
