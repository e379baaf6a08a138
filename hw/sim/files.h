// The DPI functions behind tb/ac_files.svh.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace ac {

constexpr int STREAMS = 1 << 14;
constexpr int BUFFER_WORDS = 1 << 13;
constexpr int FILE_ERROR = 74;

[[noreturn]] inline void fail(const char* name) {
    std::fprintf(stderr, "accelcheck: unable to use %s: %s\n", name, std::strerror(errno));
    _exit(FILE_ERROR);
}

struct Record {
    long long *start, *next, *end;
    int file;
};

inline const long long* inputs[STREAMS];
inline Record records[STREAMS];

__attribute__((noinline)) inline void open_input(int id) {
    char name[32];
    std::snprintf(name, sizeof name, "in%d.bin", id);
    const int file = open(name, O_RDONLY);
    void* const words = file < 0 ? MAP_FAILED : mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    if (words == MAP_FAILED) fail(name);
    inputs[id] = static_cast<const long long*>(words);
}

inline void flush(Record& record) {
    const ssize_t bytes = (record.next - record.start) * sizeof(long long);
    if (write(record.file, record.start, bytes) != bytes) fail("a record of beats");
    record.next = record.start;
}

inline void flush_all() {
    for (Record& record : records) {
        if (record.start) flush(record);
    }
}

__attribute__((noinline)) inline void make_room(int id) {
    Record& record = records[id];
    if (record.start) return flush(record);
    static const int registered = std::atexit(flush_all);
    char name[32];
    std::snprintf(name, sizeof name, "record%d.bin", id);
    record.file = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (record.file < 0 || registered != 0) fail(name);
    record.start = record.next = new long long[BUFFER_WORDS];
    record.end = record.start + BUFFER_WORDS;
}

}  // namespace ac

extern "C" inline long long ac_read_word(int id) {
    if (__builtin_expect(!ac::inputs[id], 0)) ac::open_input(id);
    return *ac::inputs[id]++;
}

extern "C" inline void ac_write_word(int id, long long word) {
    ac::Record& record = ac::records[id];
    if (__builtin_expect(record.next == record.end, 0)) ac::make_room(id);
    *record.next++ = word;
}
