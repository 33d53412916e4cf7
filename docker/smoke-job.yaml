# One GPU and no MPI: shows that the image starts and finds the driver. Set the image.
apiVersion: batch/v1
kind: Job
metadata:
  name: nvbandwidth-smoke
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: nvbandwidth
          image: your-registry/nvbandwidth:1.0.0
          command: [nvbandwidth]
          args: [-t, host_to_device_memcpy_ce, device_to_host_memcpy_ce, device_local_copy, --check]
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext:
            runAsUser: 1000
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
