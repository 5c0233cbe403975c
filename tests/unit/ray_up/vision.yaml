# A long-lived file: most of Ray's example is still in it.
cluster_name: vision
min_workers: 2
upscaling_speed: 1.0
provider:
    type: local
    head_ip: 192.0.2.20
    worker_ips: ["192.0.2.21", "192.0.2.22"]
auth:
    ssh_user: ops
    ssh_port: 2222
file_mounts: {
#    "/path/on/remote": "/path/on/local",
}
rsync_exclude: ["**/.git"]
setup_commands:
    - conda create -y -n vision python=3.11 || true
    - echo 'export HF_HOME=/data/hf' >> ~/.bashrc
    - (which nvidia-smi &> /dev/null && nvidia-smi -L) || true
    - pip install -U "ray[default,data]==2.9.3" pillow
    - pip3 install torch torchvision --index-url https://download.pytorch.org/whl/cu121
head_start_ray_commands:
    - ray stop
    - >-
      ulimit -c unlimited && RAY_USAGE_STATS_ENABLED=0 ray start --head --port=6379
      --include-dashboard False --num-cpus=1.5 --redis-password hunter2
      --system-config='{"max_io_workers":4,"object_spilling_config":"{\"type\":\"filesystem\",\"params\":{\"directory_path\":\"/data/spill\"}}"}'
worker_start_ray_commands:
    - ray stop
    - >-
      export PATH=/usr/local/cuda/bin:$HOME/bin:$PATH;
      RAY_OVERRIDE_RESOURCES='{"caméra": 1, "camera": 2}' ray start --address=$RAY_HEAD_IP:6379
      --resources='{"camera": 1}' --min-worker-port 20000 --max-worker-port 20999
