apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: networkfunctions.lateen.dev
spec:
  group: lateen.dev
  # It takes a node's interfaces, which belong to no namespace.
  scope: Cluster
  names: {kind: NetworkFunction, plural: networkfunctions, singular: networkfunction, shortNames: [nf]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: NF, type: string, jsonPath: .spec.nf}
        - {name: Ready, type: string, jsonPath: ".status.conditions[0].status"}
        - {name: Message, type: string, jsonPath: ".status.conditions[0].message"}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [nf]
              properties:
                nf:
                  description: An NF that the image has installed, or a chain of them. Never a file.
                  type: string
                  pattern: "^[a-z0-9_-]+(,[a-z0-9_-]+)*$"
                  maxLength: 512
                settings:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nodeSelector:
                  description: The labels of the nodes that run it. By default, all do.
                  type: object
                  additionalProperties: {type: string}
                target: {type: string, enum: [soft, xdp, doca], default: soft}
                ports:
                  description: Each role's interface.
                  type: object
                  additionalProperties: {type: string}
                routed: {type: boolean, default: false}
                natShares:
                  description: The ports of nat or natlb are cut into so many shares, one to a node.
                  type: integer
                  minimum: 1
                  maximum: 1024
                  default: 8
            status:
              type: object
              properties:
                conditions:
                  type: array
                  maxItems: 1
                  items:
                    type: object
                    required: [type, status, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
                nodes:
                  type: array
                  items:
                    type: object
                    required: [name, generation, ready, message]
                    properties:
                      name: {type: string}
                      generation: {type: integer}
                      ready: {type: boolean}
                      message: {type: string}
                      natPorts: {type: string, pattern: "^[0-9]+-[0-9]+$"}
