doc: |
  Install the outside tools on a target, and record their versions.

  It builds fio, SPDK and xNVMe. With tools.stack = "nvidia" it first installs the open driver, CUDA and
  DCGM and reboots the target, and it also builds nvbandwidth, xal and FIL. With "rocm" it installs HIP.
  It needs a transport to Ubuntu 26.04, root there, the internet, and about an hour.

config:
  cijoe: {workflow: {fail_fast: true}}
  tools:
    stack: none
    driver: nvidia-driver-580-open
    cuda: "13"
    cuda_repository: https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2604/x86_64
  fio:
    repository: {remote: "https://github.com/axboe/fio", tag: fio-3.41, path: /root/git/fio}
  spdk:
    repository: {remote: "https://github.com/spdk/spdk", tag: v26.01, path: /root/git/spdk, recursive: true}
  xnvme:
    repository: {remote: "https://github.com/xnvme/xnvme", branch: main, path: /root/git/xnvme}
  xal:
    repository: {remote: "https://github.com/xnvme/xal", tag: v0.3.2, path: /root/git/xal}
  fil:
    repository: {remote: "https://github.com/xnvme/fil", tag: v0.3.3, path: /root/git/fil}
  nvbandwidth:
    repository: {remote: "https://github.com/NVIDIA/nvbandwidth", branch: main, path: /root/git/nvbandwidth}

steps:
- name: check_configuration
  with: {transport: initiator}
  run: |
    {{ 'true' if config.cijoe.transport is defined else 'echo "This needs a transport. It would change this host."; false' }}
    {{ 'true' if config.tools.stack in ['none', 'nvidia', 'rocm'] else 'echo "tools.stack is none, nvidia or rocm."; false' }}

- name: check
  uses: require
  with: {root: true, programs: [apt-get]}

- name: packages
  run: |
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install --yes build-essential clang cmake curl git meson pkg-config \
      libaio-dev libboost-program-options-dev libbpf-dev libelf-dev liburing-dev xfslibs-dev xfsprogs zlib1g-dev

- name: nvidia
  when: &nvidia "{{ config.tools.stack == 'nvidia' }}"
  run: |
    curl --fail --location --output /root/cuda-keyring.deb {{ config.tools.cuda_repository | quote }}/cuda-keyring_1.1-1_all.deb
    dpkg --install /root/cuda-keyring.deb && apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install --yes {{ config.tools.driver | quote }} \
      cuda-toolkit-{{ config.tools.cuda | quote }} datacenter-gpu-manager-4-cuda{{ config.tools.cuda | quote }}
    systemctl enable nvidia-dcgm

- name: reboot
  when: *nvidia
  run: systemctl reboot

- name: wait_until_down
  when: *nvidia
  uses: core.wait_for_transport
  with: {state: down, timeout: 120}

- name: wait_until_up
  when: *nvidia
  uses: core.wait_for_transport
  with: {state: up, timeout: 900}

- name: rocm
  when: "{{ config.tools.stack == 'rocm' }}"
  run: DEBIAN_FRONTEND=noninteractive apt-get install --yes libamdhip64-dev libhsa-runtime-dev rocminfo

- name: sources
  uses: core.repository_prep

- name: fio
  run: cd {{ config.fio.repository.path | quote }} && ./configure && make -j "$(nproc)" install

- name: spdk
  run: |
    cd {{ config.spdk.repository.path | quote }} && scripts/pkgdep.sh
    cd {{ config.spdk.repository.path | quote }} && ./configure --disable-tests --disable-unit-tests && make -j "$(nproc)"
    cd {{ config.spdk.repository.path | quote }} && install build/examples/bdevperf build/bin/spdk_nvme_perf /usr/local/bin

- name: xnvme
  run: |
    cd {{ config.xnvme.repository.path | quote }} && . /etc/os-release && bash "toolbox/pkgs/$ID-$VERSION_CODENAME.sh"
    cd {{ config.xnvme.repository.path | quote }} && export PATH="/usr/local/cuda/bin:$PATH" && \
      meson setup --reconfigure out && meson install -C out && ldconfig

- name: gpu_tools
  when: *nvidia
  run: |
    for source in {{ config.xal.repository.path | quote }} {{ config.fil.repository.path | quote }}; do \
      cd "$source" && export PATH="/usr/local/cuda/bin:$PATH" && \
      meson setup --reconfigure out && meson install -C out && ldconfig || exit; done
    cd {{ config.nvbandwidth.repository.path | quote }} && export PATH="/usr/local/cuda/bin:$PATH" && \
      cmake -B out && cmake --build out --parallel "$(nproc)" && install out/nvbandwidth /usr/local/bin

- name: versions
  run: |
    (uname -sr && . /etc/os-release && echo "$PRETTY_NAME" && fio --version) >feedbench-versions.txt
    for source in{% for name in ['spdk', 'xnvme', 'xal', 'fil', 'nvbandwidth'] %} {{ config[name].repository.path | quote }}{% endfor %}; do \
      echo "${source##*/} $(git -C "$source" describe --always --tags)"; done >>feedbench-versions.txt
    dpkg-query --show | grep -E '^(nvidia-driver|cuda-toolkit|datacenter-gpu|libamdhip|libhsa-runtime)' >>feedbench-versions.txt || true
    cat feedbench-versions.txt

- name: keep_versions
  uses: core.get
  with: {src: feedbench-versions.txt, dst: versions.txt}
