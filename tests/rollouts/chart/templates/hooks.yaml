{{- range $name, $event := dict "smoke" "test" "tidy" "pre-delete" "seed" "post-install" "migrate" "pre-upgrade,pre-rollback" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: {{ $event }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: job
          image: "tools:{{ $.Values.tag }}"
          resources:
            requests: {cpu: {{ if eq $name "migrate" }}1{{ else }}100{{ end }}}
{{- end }}
