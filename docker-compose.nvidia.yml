# docker compose -f docker-compose.yml -f docker-compose.nvidia.yml up --build --wait
services:
  worker:
    # This makes the service whole, so that one for a further GPU can extend it in turn.
    extends: { file: docker-compose.yml, service: worker }
    image: hdanet-worker-nvidia # A name of its own, so that an image built for a CPU is never taken for it.
    pull_policy: never
    # Compose 2 would list this twice, once from each file, and then refuse that.
    security_opt: !override ["no-new-privileges:true"]
    build:
      target: worker-nvidia
      args:
        TORCH_BACKEND: ${TORCH_CUDA_BACKEND:-}
    environment:
      HDANET_DEVICE: ${HDANET_DEVICE:-cuda}
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
