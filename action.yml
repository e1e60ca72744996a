name: GKE clusters
description: Brings GKE clusters up through stockouts, and takes them down again.

inputs:
  mode:
    description: >-
      `up`, `down`, or `install`, which only puts `provision` on the PATH.
      Follow every `up` with a `down` that has `if: always()`.
    default: up
  spec:
    description: >-
      The spec. `up` reads spec.yaml by default. `down` needs none, and given one,
      runs its teardown commands first.
  project:
    description: The Google Cloud project, in place of the spec's or GOOGLE_CLOUD_PROJECT.
  state:
    description: Where the ledger goes, in place of PROVISION_STATE. A directory or gs://BUCKET/PREFIX.
  run-id:
    description: >-
      Names the run, in place of PROVISION_RUN_ID. By default `up` makes a new id,
      and `down` takes the id of this job's `up`.
  artifacts:
    description: >-
      Where reports and diagnostics go, in place of ARTIFACTS. With neither,
      they go under the runner's temporary folder.
  keep-on-failure:
    description: With `true`, a failed `up` is not rolled back.
    default: "false"
  timeout:
    description: How long `down` keeps trying. A cancelled job has five minutes in all.
    default: 45m
  allow-pending:
    description: With `true`, `down` only warns of clusters that are not confirmed gone.
    default: "false"
  python:
    description: The Python, 3.10 or later, from which the action makes its own virtual environment.
    default: python3

outputs:
  run-id:
    description: The run's id.
    value: ${{ steps.provision.outputs.run-id }}
  kubeconfig:
    description: The kubeconfig's path. Later steps also get it as KUBECONFIG.
    value: ${{ steps.provision.outputs.kubeconfig }}
  clusters:
    description: A JSON list with each cluster's profile, name, project, location, context, version, network, subnetwork, pod_range and id, among other keys.
    value: ${{ steps.provision.outputs.clusters }}
  cluster-names:
    description: The clusters' names, separated by commas.
    value: ${{ steps.provision.outputs.cluster-names }}
  cluster-projects:
    description: Their projects, in the same order.
    value: ${{ steps.provision.outputs.cluster-projects }}
  cluster-locations:
    description: Their locations, in the same order.
    value: ${{ steps.provision.outputs.cluster-locations }}
  cluster-contexts:
    description: Their kubeconfig contexts, in the same order.
    value: ${{ steps.provision.outputs.cluster-contexts }}
  cluster-versions:
    description: Their versions, in the same order.
    value: ${{ steps.provision.outputs.cluster-versions }}
  cluster-networks:
    description: Their networks' names, in the same order.
    value: ${{ steps.provision.outputs.cluster-networks }}
  cluster-subnetworks:
    description: Their subnets' names, in the same order.
    value: ${{ steps.provision.outputs.cluster-subnetworks }}
  cluster-pod-ranges:
    description: Their pods' IP ranges, in the same order.
    value: ${{ steps.provision.outputs.cluster-pod-ranges }}
  cluster-ids:
    description: Their ids, in the same order.
    value: ${{ steps.provision.outputs.cluster-ids }}
  pools:
    description: A JSON list with each pool's cluster, name, gke_name, zones, machine_type, accelerators and purchase.
    value: ${{ steps.provision.outputs.pools }}
  node-selector:
    description: As JSON, the nodeSelector that puts a Pod on the run's pools in an existing cluster.
    value: ${{ steps.provision.outputs.node-selector }}
  tolerations:
    description: As JSON, the tolerations that such a Pod needs.
    value: ${{ steps.provision.outputs.tolerations }}
  artifacts:
    description: The folder with the reports and diagnostics.
    value: ${{ steps.provision.outputs.artifacts }}

runs:
  using: composite
  steps:
  - name: Install provision
    shell: bash
    env:
      INPUT_PYTHON: ${{ inputs.python }}
    run: |
      home=$RUNNER_TEMP/gke-provisioner
      if [[ ! -e $home/bin/provision ]]; then
        "$INPUT_PYTHON" -m venv "$home/venv"
        "$home/venv/bin/pip" install --quiet --disable-pip-version-check "${GITHUB_ACTION_PATH}[gcs]"
        # The environment's own bin would replace the job's python and pip.
        mkdir -p "$home/bin"
        ln -s "$home/venv/bin/provision" "$home/bin/provision"
        echo "$home/bin" >> "$GITHUB_PATH"
      fi

  - name: Run provision
    id: provision
    shell: bash
    env:
      INPUT_MODE: ${{ inputs.mode }}
      INPUT_SPEC: ${{ inputs.spec }}
      INPUT_PROJECT: ${{ inputs.project }}
      INPUT_STATE: ${{ inputs.state }}
      INPUT_RUN_ID: ${{ inputs.run-id }}
      INPUT_ARTIFACTS: ${{ inputs.artifacts }}
      INPUT_KEEP_ON_FAILURE: ${{ inputs.keep-on-failure }}
      INPUT_TIMEOUT: ${{ inputs.timeout }}
      INPUT_ALLOW_PENDING: ${{ inputs.allow-pending }}
    run: |
      refuse() { echo "::error title=provision::$1"; exit 2; }
      for flag in "$INPUT_KEEP_ON_FAILURE" "$INPUT_ALLOW_PENDING"; do
        [[ $flag == true || $flag == false ]] || refuse "keep-on-failure and allow-pending take true or false."
      done

      home=$RUNNER_TEMP/gke-provisioner
      run_id=${INPUT_RUN_ID:-${PROVISION_RUN_ID:-}}
      artifacts=${INPUT_ARTIFACTS:-${ARTIFACTS:-$home/artifacts}}
      [[ $artifacts != *[$'\r\n']* ]] || refuse "artifacts must be one line."
      echo "artifacts=$artifacts" >> "$GITHUB_OUTPUT"
      options=(--artifacts "$artifacts")
      [[ -z $INPUT_PROJECT ]] || options+=(--project "$INPUT_PROJECT")
      [[ -z $INPUT_STATE ]] || options+=(--state "$INPUT_STATE")

      # Matrix legs share GITHUB_JOB, and may share a working directory. The runner empties
      # RUNNER_TEMP for each, so the ids noted there are this leg's alone.
      case $INPUT_MODE in
        install)
          ;;
        up)
          run_id=${run_id:-gh-$GITHUB_RUN_ID-$(od -An -N4 -tx1 /dev/urandom | tr -d ' ')}
          echo "$run_id" >> "$home/run-ids"
          [[ $INPUT_KEEP_ON_FAILURE == false ]] || options+=(--keep-on-failure)
          # The runner signals only the step's first process.
          exec "$home/bin/provision" up --run-id "$run_id" "${options[@]}" -- "${INPUT_SPEC:-spec.yaml}"
          ;;
        down)
          if [[ -z $run_id ]]; then
            [[ -e $home/run-ids ]] || { echo "This job brought nothing up."; exit; }
            run_id=$(sort -u "$home/run-ids")
            [[ $run_id != *$'\n'* ]] || refuse "This job began several runs. Give each down the run-id output of its up."
          fi
          [[ $INPUT_ALLOW_PENDING == false ]] || options+=(--allow-pending)
          [[ -z $INPUT_SPEC ]] || options+=(--spec "$INPUT_SPEC")
          exec "$home/bin/provision" down --run-id "$run_id" "${options[@]}" --timeout "$INPUT_TIMEOUT"
          ;;
        *)
          refuse "mode takes up, down or install."
          ;;
      esac
