#!/bin/sh
# Generates a small dataset and trains on it, with one feedbench on each node.
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
set -e

# `srun --mpi=list` shows what your Slurm offers: pmi2 suits MPICH, and pmix Open MPI.
feedbench="srun --mpi=pmi2 --cpu-bind=none feedbench"
data="--model retinanet --data-dir /mnt/shared"

$feedbench training datagen $data --params dataset.num_files_train=1200
$feedbench training run $data --num-accelerators 6 --params train.epochs=1
