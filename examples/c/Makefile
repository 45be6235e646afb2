CFLAGS = -O2

minimise: minimise.c
	$(CC) -std=c99 $(CFLAGS) -o $@ minimise.c $$(pkg-config --cflags --libs ketjit nlopt)
