CXXFLAGS = -O2

minimise: minimise.cpp
	$(CXX) -std=c++17 $(CXXFLAGS) -o $@ minimise.cpp $$(pkg-config --cflags --libs ketjit gsl)
