CFLAGS = -O2

# A plugin needs ketjit's header, and not its library.
ketjit-backend-example.so: example.c
	$(CC) $(CFLAGS) -shared -fPIC -fvisibility=hidden $$(pkg-config --cflags ketjit) -o $@ example.c
