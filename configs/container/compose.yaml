# In this folder:
#
#   TEAM_KEY=a-long-secret docker compose up
#
# See docs/guide/containers.md.
name: tacho

services:
  tacho:
    build:
      context: ../..
      dockerfile: configs/container/Containerfile
      target: cpu # or vulkan, or cuda
    environment:
      TACHO_SOURCE: ibm-granite/granite-4.0-350m
      TACHO_KEY__MAIN__SECRET: ${TEAM_KEY:?set it to the secret that clients will send}
      HF_TOKEN: ${HF_TOKEN:-}
    ports:
      - "127.0.0.1:8080:8080"
    volumes:
      - data:/data
    # Running requests get up to 5 minutes to finish.
    stop_grace_period: 6m
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]

    # For NVIDIA's GPUs, with the target cuda:
    # deploy:
    #   resources:
    #     reservations:
    #       devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

    # For AMD's and Intel's, with the target vulkan. The number is that of: stat -c %g /dev/dri/renderD128
    # devices: [/dev/dri]
    # group_add: ["992"]

volumes:
  data:
