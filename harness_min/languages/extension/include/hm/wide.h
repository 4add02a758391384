// The rest of the standard library that torch's headers bring along, and that sources rely on.
// It takes as long to compile as all else, so it is read only by a source that fails without it.
#pragma once

#include <sys/time.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <complex>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <set>
#include <sstream>
#include <unordered_map>
#include <unordered_set>
