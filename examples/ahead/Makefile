CFLAGS = -O2
compile = ketjit compile ../ansatz.qasm --observable @../ising.txt --name vqe

minimise: minimise.c vqe.h vqe.o
	$(CC) $(CFLAGS) -o $@ minimise.c vqe.o -pthread -lm

vqe.o: ../ansatz.qasm ../ising.txt
	$(compile) --emit object -o $@

vqe.h: ../ansatz.qasm ../ising.txt
	$(compile) --emit header -o $@
