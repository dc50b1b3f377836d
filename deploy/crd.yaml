apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: benchmarkjobs.feedbench.dev
spec:
  group: feedbench.dev
  scope: Namespaced
  names: {kind: BenchmarkJob, listKind: BenchmarkJobList, plural: benchmarkjobs, singular: benchmarkjob, shortNames: [bj]}
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Status, type: string, jsonPath: .status.state}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.status=="False")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Location, type: string, jsonPath: .status.results.location}
    - {name: Result, type: string, jsonPath: .status.results.summary}
    schema:
      openAPIV3Schema:
        description: One run of a feedbench benchmark.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [workload, target, outputLocation]
            properties:
              workload:
                type: object
                required: [command]
                properties:
                  command: {type: string, description: 'A benchmark of feedbench, such as "training run".'}
                  options:
                    description: Its flags, without their dashes. A list repeats a flag, and a map gives KEY=VALUE pairs.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  datagen:
                    description: If present, the data is made first, with these options.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
              target:
                description: The storage under test. Give one of the three.
                type: object
                properties:
                  claim:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1}
                      subPath: {type: string}
                  storageClass:
                    description: A claim is made from it, and deleted with this resource.
                    type: object
                    required: [name, size]
                    properties:
                      name: {type: string, minLength: 1}
                      size: {type: string, pattern: '^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$'}
                      accessMode: {type: string, enum: [ReadWriteOnce, ReadWriteOncePod, ReadWriteMany]}
                  bucket:
                    type: object
                    required: [storageUri]
                    properties:
                      storageUri: {type: string, description: "s3://, az://, gs:// or oci://"}
                      parameters:
                        description: OME's settings of the back end. Credentials here can be read by whoever can read this resource.
                        type: object
                        additionalProperties: {type: string}
                      endpoint: {type: string, description: "A server in place of the provider's own."}
                      secretRef:
                        description: A Secret of this namespace with the credentials, by their parameters' names. For gs:// it holds key.json.
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, minLength: 1}
                          keys:
                            description: For a parameter, its key in the Secret if that differs.
                            type: object
                            additionalProperties: {type: string}
              outputLocation:
                description: Where the result goes, as in OME. Its other fields are taken and ignored.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  storageUri: {type: string, description: "s3://, az://, gs://, oci://, github:// or pvc://"}
                  parameters:
                    description: OME's settings of the back end. Credentials here can be read by whoever can read this resource.
                    type: object
                    additionalProperties: {type: string}
                  endpoint: {type: string, description: "A server in place of the provider's own."}
                  secretRef:
                    description: A Secret of this namespace with the credentials, by their parameters' names. For gs:// it holds key.json.
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1}
                      keys:
                        description: For a parameter, its key in the Secret if that differs.
                        type: object
                        additionalProperties: {type: string}
              resultFolderName: {type: string, description: "It must not exist yet. The default is the command and the time."}
              clients: {type: integer, minimum: 1, maximum: 1024, description: "So many pods, each on a node of its own, over MPI."}
              serviceAccountName: {type: string}
              ttlSecondsAfterFinished:
                description: The Job and its pods are deleted so long after they end. The status stays.
                type: integer
                minimum: 0
                maximum: 31536000
              podOverride:
                description: As in OME, and also securityContext, imagePullPolicy and imagePullSecrets.
                type: object
                properties:
                  image: {type: string}
                  imagePullPolicy: {type: string}
                  imagePullSecrets: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                  env: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                  envFrom: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                  volumes: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                  volumeMounts: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                  tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                  resources: {type: object, x-kubernetes-preserve-unknown-fields: true}
                  affinity: {type: object, x-kubernetes-preserve-unknown-fields: true}
                  securityContext: {type: object, x-kubernetes-preserve-unknown-fields: true}
                  nodeSelector: {type: object, additionalProperties: {type: string}}
          status:
            type: object
            properties:
              state: {type: string, enum: [Pending, Running, Completed, Failed]}
              startTime: {type: string, format: date-time}
              completionTime: {type: string, format: date-time}
              lastReconcileTime: {type: string, format: date-time, description: When the state last changed.}
              failureMessage: {type: string}
              jobUid: {type: string}
              expiredGeneration: {type: integer, description: "The Job's time to live ran out at this generation, which does not run again."}
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type: {type: string, description: "Ready, and in the end Complete or Failed."}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
              results:
                type: object
                properties:
                  summary: {type: string}
                  location: {type: string, description: Absent unless the result got there.}
                  passed: {type: boolean}
                  error: {type: string}
                  warnings: {type: array, items: {type: string}}
                  metrics: {type: object, additionalProperties: {type: number}}
