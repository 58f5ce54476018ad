/* Prints its place in the world. `world STATUS` has the last rank exit so; `world wait` waits
   for SIGUSR1 or SIGTERM. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t signals;

static void count(int number) { signals++; }

int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    signal(SIGUSR1, count);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d of %d, sum %d, on %s with GPUs %s\n", rank, size, sum, getenv("COVEY_NODE"),
           getenv("CUDA_VISIBLE_DEVICES"));
    fflush(stdout);
    if (argc > 1 && !strcmp(argv[1], "wait")) {
        while (!signals) usleep(10000);
        printf("rank %d has saved\n", rank);
        fflush(stdout);
    }
    MPI_Finalize();
    return argc > 1 && rank == size - 1 ? atoi(argv[1]) : 0;
}
