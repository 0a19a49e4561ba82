apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: /run/bed/state/scheduler.conf}
leaderElection: {leaderElect: false}
