// cli/line_editor.cpp: raw mode, keys and drawing, for a terminal that speaks UTF-8 and ANSI sequences.
#include "cli/line_editor.h"

#ifdef _WIN32

bool nf::cli::LineEditor::is_due() const { return false; }
bool nf::cli::LineEditor::edit(std::string_view /*prompt*/, std::string& /*text*/) { return false; }

#else

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <cwchar>
#include <optional>

#include "host/os/streams.h"
#include "host/text/utf8.h"

#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace nf::cli {
namespace {

// The terminal that standard input reads, wherever the other two streams lead.
int screen() {
  static const int kScreen = [] {
    if ((fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_RDWR) return STDIN_FILENO;
    const char* const name = ttyname(STDIN_FILENO);
    return name != nullptr ? open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC) : -1;
  }();
  return kScreen;
}

void show(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto written = write(screen(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return;
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
}

// False if the time passes, or a signal comes.
bool input_comes(int milliseconds) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, milliseconds) > 0;
}

// While one lives, keys come at once and unseen, and a paste is marked. A signal that ends or stops the program first
// gives the terminal back.
class RawMode {
 public:
  RawMode() {
    lives = 1;
    tcgetattr(STDIN_FILENO, &usual);
    for (size_t i = 0; i < std::size(kSignals); ++i) {
      sigaction(kSignals[i], nullptr, &actions_[i]);
      if (actions_[i].sa_handler == SIG_DFL) catch_once(kSignals[i]);
    }
    enter();
  }
  RawMode(const RawMode&) = delete;
  RawMode& operator=(const RawMode&) = delete;
  ~RawMode() {
    lives = 0;
    leave();
    for (size_t i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &actions_[i], nullptr);
  }

  static inline std::atomic<bool> resumed = false;  // after a stop, during which others had the screen

 private:
  static constexpr int kSignals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGALRM, SIGUSR1, SIGUSR2, SIGABRT};

  static void enter() {
    termios raw = usual;
    raw.c_lflag &= ~tcflag_t{ECHO | ICANON | IEXTEN};
    raw.c_iflag &= ~tcflag_t{ICRNL | INLCR | IGNCR | ISTRIP};
    raw.c_oflag |= tcflag_t{OPOST | ONLCR};
    raw.c_cc[VINTR] = _POSIX_VDISABLE;
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    show("\x1b[?2004h");
  }

  static void leave() {
    show("\x1b[?2004l");
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
  }

  static void catch_once(int signal) {
    struct sigaction action {};
    action.sa_handler = pass_on;
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_NODEFER | SA_RESTART);
    sigaction(signal, &action, nullptr);
  }

  static void pass_on(int signal) {
    const int error = errno;
    if (tcgetpgrp(STDIN_FILENO) == getpgrp() || tcgetpgrp(STDIN_FILENO) < 0) leave();  // or else a shell has it
    std::raise(signal);
    catch_once(signal);
    if (lives != 0) enter();
    resumed = true;
    errno = error;
  }

  static inline termios usual{};
  static inline volatile std::sig_atomic_t lives = 0;
  struct sigaction actions_[std::size(kSignals)]{};
};

// In columns, whatever the program's locale is.
size_t width_of(std::string_view character) {
  static const locale_t kUnicode = [] {
    locale_t found = nullptr;
    for (const char* name : {"C.UTF-8", "en_US.UTF-8", "", "C"}) {
      if (found == nullptr) found = newlocale(LC_CTYPE_MASK, name, nullptr);
    }
    return found;
  }();
  const locale_t before = uselocale(kUnicode);
  const int width = wcwidth(static_cast<wchar_t>(code_point(character)));
  uselocale(before);
  return width < 0 ? 1 : static_cast<size_t>(width);
}

// What the cursor steps over: a character with its accents and all that it is joined to, or one byte of no character.
struct Glyph {
  size_t size = 0;
  size_t width = 0;
  std::string shown;

  explicit Glyph(std::string_view text) {
    constexpr std::string_view kJoiner = "\u200D";
    for (size_t length = 0; size < text.size(); size += length) {
      const std::string_view rest = text.substr(size);
      length = valid_character_length(rest);
      if (length == 0 || is_control(rest)) break;
      if (size != 0 && width_of(rest) != 0 && !text.substr(0, size).ends_with(kJoiner)) break;
      width += width_of(rest);
    }
    shown = text.substr(0, size);
    if (size != 0) return;
    size = std::max<size_t>(valid_character_length(text), 1);
    shown = text[0] == '\t' ? "    " : text[0] == '\n' ? "" : "\uFFFD";
    width = text[0] == '\t' ? 4 : text[0] == '\n' ? 0 : 1;
  }
};

constexpr char control(char letter) { return static_cast<char>(letter & 31); }

// The editing of one message.
class Edit {
 public:
  Edit(std::string_view prompt, std::vector<std::string> history, std::string& unread)
      : prompt_(prompt), pages_(std::move(history)), page_(pages_.size()), unread_(unread) {
    pages_.emplace_back();
  }

  // Nothing at the end of the input.
  std::optional<std::string> run() {
    draw();
    while (!ended_ && !sent_) {
      if (!has_input(0)) draw();
      if (await_key()) press(next_byte());
    }
    cursor_ = text_.size();
    draw(true);
    if (!sent_) return {};
    show("\n");
    return text_;
  }

 private:
  bool has_input(int milliseconds) { return !unread_.empty() || input_comes(milliseconds); }

  // False if the program was stopped meanwhile. A stop just before a wait does not interrupt it, so each wait is short.
  bool await_key() {
    while (!RawMode::resumed) {
      if (has_input(100)) return true;
    }
    return has_input(0);
  }

  char next_byte() {
    if (unread_.empty()) {
      const std::string chunk = read_chunk(STDIN_FILENO, "standard input");
      unread_.assign(chunk.rbegin(), chunk.rend());  // the next byte is the last
    }
    ended_ = ended_ || unread_.empty();
    if (ended_) return 0;
    const char byte = unread_.back();
    unread_.pop_back();
    return byte;
  }

  void press(char key) {
    switch (key) {
      case '\r':
        // More at once is the rest of a paste, from a terminal that does not mark one.
        if (!has_input(0)) return enter();
        if (const char after = next_byte(); after != '\n') unread_ += after;
        return has_input(0) ? insert("\n") : enter();
      case '\n':
        return enter();
      case '\x1b':
        return has_input(200) ? press_escaped(next_byte()) : void();
      case control('A'):
        return move(line_start(cursor_));
      case control('E'):
        return move(line_end(cursor_));
      case control('B'):
        return move(left());
      case control('F'):
        return move(right());
      case control('P'):
        return up();
      case control('N'):
        return down();
      case '\x7f':
      case control('H'):
        return erase(left());
      case control('K'):
        return cut(line_end(cursor_));
      case control('U'):
        return cut(line_start(cursor_));
      case control('W'):
        return cut(word_left());
      case control('Y'):
        return insert(cut_);
      case control('L'):
        row_ = 0;
        return show("\x1b[H\x1b[2J");
      case control('D'):
        ended_ = text_.empty();
        return erase(right());
      case control('C'):
        if (text_.empty()) std::raise(SIGINT);
        move(0);
        return cut(text_.size());
      default:
        if (key == '\t' || (key & 0xE0) != 0) insert({&key, 1});
    }
  }

  void press_escaped(char key) {
    std::string name(1, key);
    if (key == '[' || key == 'O') {
      do name += next_byte();
      while (name.back() >= ' ' && name.back() < '@');
      name[0] = '[';
    }
    if (name == "[200~") return paste();
    if (name == "\r") return insert("\n");
    if (name == "[A") return up();
    if (name == "[B") return down();
    if (name == "[C") return move(right());
    if (name == "[D") return move(left());
    if (name == "[H" || name == "[1~" || name == "[7~") return move(line_start(cursor_));
    if (name == "[F" || name == "[4~" || name == "[8~") return move(line_end(cursor_));
    if (name == "[3~") return erase(right());
    if (name == "b" || name == "[1;5D" || name == "[1;3D") return move(word_left());
    if (name == "f" || name == "[1;5C" || name == "[1;3C") return move(word_right());
    if (name == "d") return cut(word_right());
    if (name == "\x7f") return cut(word_left());
    if (key == '\x1b' || (key & 0x80) != 0) unread_ += key;
  }

  void paste() {
    constexpr std::string_view kEnd = "\x1b[201~";
    std::string pasted;
    for (char before = 0; !pasted.ends_with(kEnd);) {
      const char byte = next_byte();
      if (ended_) return;
      if (byte != '\n' || before != '\r') pasted += byte == '\r' ? '\n' : byte;
      before = byte;
    }
    insert(std::string_view(pasted).substr(0, pasted.size() - kEnd.size()));
  }

  void enter() {
    sent_ = cursor_ == 0 || cursor_ != line_end(cursor_) || text_[cursor_ - 1] != '\\';
    if (!sent_) text_[cursor_ - 1] = '\n';
  }

  void move(size_t place) { cursor_ = place; }
  void insert(std::string_view bytes) {
    text_.insert(cursor_, bytes.size(), ' ');  // GCC 12 warns falsely about inserting the bytes themselves
    bytes.copy(&text_[cursor_], bytes.size());
    cursor_ += bytes.size();
  }
  void erase(size_t to) {
    text_.erase(std::min(cursor_, to), std::max(cursor_, to) - std::min(cursor_, to));
    cursor_ = std::min(cursor_, to);
  }
  void cut(size_t to) {
    if (to != cursor_) cut_ = text_.substr(std::min(cursor_, to), std::max(cursor_, to) - std::min(cursor_, to));
    erase(to);
  }

  Glyph glyph_at(size_t place) const { return Glyph(std::string_view(text_).substr(place)); }
  size_t line_start(size_t place) const { return place == 0 ? 0 : text_.rfind('\n', place - 1) + 1; }
  size_t line_end(size_t place) const { return std::min(text_.find('\n', place), text_.size()); }
  size_t right() const { return cursor_ == text_.size() ? cursor_ : cursor_ + glyph_at(cursor_).size; }
  size_t left() const {
    size_t place = cursor_ == 0 ? 0 : line_start(cursor_ - 1);
    for (size_t next = place; next < cursor_; next += glyph_at(next).size) place = next;
    return place;
  }
  size_t word_left() const {
    const std::string_view before = std::string_view(text_).substr(0, cursor_);
    return before.substr(0, before.find_last_not_of(kBlanks) + 1).find_last_of(kBlanks) + 1;
  }
  size_t word_right() const {
    return std::min(text_.find_first_of(kBlanks, text_.find_first_not_of(kBlanks, cursor_)), text_.size());
  }

  // To the neighbouring line of the message, or past its first or last to another message.
  void up() {
    if (line_start(cursor_) != 0) return move_to_line(line_start(line_start(cursor_) - 1));
    if (page_ != 0) turn_to(page_ - 1);
  }
  void down() {
    if (line_end(cursor_) != text_.size()) return move_to_line(line_end(cursor_) + 1);
    if (page_ + 1 != pages_.size()) turn_to(page_ + 1);
  }
  void move_to_line(size_t start) {
    size_t column = 0;
    for (size_t at = line_start(cursor_); at < cursor_; at += glyph_at(at).size) column += glyph_at(at).width;
    const size_t end = line_end(start);
    for (cursor_ = start; cursor_ < end && glyph_at(cursor_).width <= column; cursor_ = right())
      column -= glyph_at(cursor_).width;
  }
  void turn_to(size_t page) {
    pages_[page_] = text_;
    text_ = pages_[page_ = page];
    cursor_ = text_.size();
  }

  // Until the message is done, only the rows near the cursor that fit the screen. The last column stays empty, since
  // terminals differ there. The cursor is placed by writing the start of its row again, which needs no widths.
  void draw(bool is_done = false) {
    winsize size{};
    if (ioctl(screen(), TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) size = {24, 80, 0, 0};
    std::vector<std::string> rows{std::string(prompt_)};
    size_t cursor_row = 0;
    std::string before_cursor;
    for (size_t at = 0, column = kIndent;;) {
      const Glyph glyph = at < text_.size() ? glyph_at(at) : Glyph("\n");
      if (column > kIndent && column + glyph.width >= size.ws_col) {
        rows.emplace_back(column = kIndent, ' ');
      }
      if (at <= cursor_ && cursor_ < at + glyph.size) {
        cursor_row = rows.size() - 1;
        before_cursor = rows.back();
      }
      if (at == text_.size()) break;
      rows.back() += glyph.shown;
      column += glyph.width;
      if (text_[at] == '\n') rows.emplace_back(column = kIndent, ' ');
      at += glyph.size;
    }

    const size_t count = is_done ? rows.size() : std::min<size_t>(rows.size(), size.ws_row);
    const size_t first = std::min(cursor_row - std::min(cursor_row, count / 2), rows.size() - count);
    if (RawMode::resumed.exchange(false)) row_ = 0;
    std::string bytes = rise(row_) + "\x1b[J";
    for (size_t i = 0; i < count; ++i) bytes.append(i == 0 ? "" : "\n").append(rows[first + i]);
    row_ = cursor_row - first;
    show(cursor_ == text_.size() ? bytes : bytes + rise(count - 1 - row_) + before_cursor);
  }

  static std::string rise(size_t rows) {
    return rows == 0 ? "\r" : std::string("\r\x1b[").append(std::to_string(rows)).append("A");
  }

  static constexpr const char* kBlanks = " \t\n";
  static constexpr size_t kIndent = 2;

  RawMode raw_;
  std::string_view prompt_;
  std::vector<std::string> pages_;  // the history and the new message, with this edit's changes
  size_t page_;
  std::string& unread_;
  std::string text_;
  std::string cut_;
  size_t cursor_ = 0;  // in bytes
  size_t row_ = 0;     // the cursor's, among those on the screen
  bool sent_ = false;
  bool ended_ = false;
};

}  // namespace

bool LineEditor::is_due() const {
  const char* const variable = std::getenv("TERM");
  const std::string_view terminal = variable != nullptr ? variable : "";
  return !terminal.empty() && terminal != "dumb" && screen() >= 0 && (!unread_.empty() || !input_comes(0));
}

bool LineEditor::edit(std::string_view prompt, std::string& text) {
  const std::optional<std::string> message = Edit(prompt, history_, unread_).run();
  if (!message) return false;
  text = message->substr(0, message->find_last_not_of('\n') + 1);
  if (!text.empty() && (history_.empty() || history_.back() != text)) history_.push_back(text);
  return true;
}

}  // namespace nf::cli

#endif
