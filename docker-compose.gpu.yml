# One worker for each NVIDIA GPU:
#   docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --detach --scale worker=$(nvidia-smi -L | wc -l)
services:
  worker:
    environment:
      MILSCOPE_DEVICE: cuda
    volumes:
      - gpu-locks:/gpu-locks
    # Replicas are all alike, so each takes the first GPU whose lock is free, and holds it while it lives.
    command:
      - sh
      - -euc
      - |
        for gpu in $$(nvidia-smi --query-gpu=uuid --format=csv,noheader); do
          exec 9> "/gpu-locks/$$gpu"
          if flock --nonblock 9; then
            exec env CUDA_VISIBLE_DEVICES="$$gpu" milscope worker
          fi
        done
        echo "No GPU is free. Start as many workers as nvidia-smi -L lists GPUs." >&2
        exit 1
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }

volumes:
  gpu-locks:
