// Between entries and YAML text.

#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "graph/base/limits.hpp"
#include "graph/base/mapped_file.hpp"
#include "libpipeline/io/text_file.hpp"
#include "libpipeline/pipeline_file/entry.hpp"

namespace stagewise {
namespace {

/// More than pipelines within pipelines need.
constexpr std::size_t deepest = 4 * limits::pipeline_depth;

/// A list's items go by its key.
void set_key(Entry& entry, const std::string& key) {
  entry.key = key;
  if (entry.kind == Entry::Kind::List) {
    std::ranges::for_each(entry.children, [&](Entry& item) { set_key(item, key); });
  }
}

/// Turns the keys and values of a map, which alternate, into its entries. Under the key `<<` are
/// maps whose entries it takes where it has none of its own.
std::vector<Entry> pair_up(std::vector<Entry> parts) {
  std::vector<Entry> entries;
  std::vector<Entry> merged;
  std::set<std::string> keys;
  for (std::size_t part = 0; part + 1 < parts.size(); part += 2) {
    const Entry& key = parts[part];
    Entry& entry = parts[part + 1];
    if (key.kind != Entry::Kind::Text) {
      key.refuse("a key must be a name");
    }
    if (!keys.insert(key.value).second) {
      key.refuse(fmt::format("the key {} is given twice", quote(key.value)));
    }
    set_key(entry, key.value);
    entry.line = key.line;
    if (key.value != "<<" || entry.kind == Entry::Kind::Text) {
      entries.push_back(std::move(entry));
    } else {
      merged = entry.kind == Entry::Kind::List ? entry.children : std::vector{entry};
    }
  }
  for (const Entry& defaults : merged) {
    std::ranges::copy_if(defaults.map(), std::back_inserter(entries),
                         [&](const Entry& entry) { return keys.insert(entry.key).second; });
  }
  return entries;
}

/// Builds entries as the parser goes, so that a file past the limits is refused early. The
/// documents are the children of `file`.
class Assembler : public YAML::EventHandler {
 public:
  Assembler(const Entry& file, int& entries_left) : open_{{file}}, entries_left_(entries_left) {}

  std::vector<Entry>& documents() { return open_.front().entry.children; }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    begin(Entry::Kind::Empty, mark, anchor);
    end();
  }

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    begin(Entry::Kind::Text, mark, anchor).value = value;
    end();
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Entry& entry = begin(Entry::Kind::Empty, mark, YAML::NullAnchor);
    if (!anchored_.contains(anchor)) {
      entry.refuse("an alias stands for something that holds it");
    }
    spend(anchored_.at(anchor), open_.size());
    entry = anchored_.at(anchor);
    end();
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    begin(Entry::Kind::List, mark, anchor);
  }
  void OnSequenceEnd() override { end(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    begin(Entry::Kind::Map, mark, anchor);
  }
  void OnMapEnd() override {
    std::vector<Entry>& children = open_.back().entry.children;
    children = pair_up(std::move(children));
    end();
  }

 private:
  struct Open {
    Entry entry;
    YAML::anchor_t anchor = YAML::NullAnchor;
  };

  Entry& begin(Entry::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    open_.push_back({{.kind = kind, .file = open_[0].entry.file, .line = mark.line + 1}, anchor});
    spend(open_.back().entry, open_.size());
    return open_.back().entry;
  }

  void end() {
    Open& last = open_.back();
    if (last.anchor != YAML::NullAnchor) {
      spend(last.entry, 0);
      anchored_[last.anchor] = last.entry;
    }
    open_[open_.size() - 2].entry.children.push_back(std::move(last.entry));
    open_.pop_back();
  }

  /// Counts a copy of `entry` against the limits.
  void spend(const Entry& entry, std::size_t depth) {
    copied_bytes_ += std::ssize(entry.key) + std::ssize(entry.value);
    if (--entries_left_ < 0 || copied_bytes_ > limits::pipeline_file_bytes) {
      open_.back().entry.refuse(
          fmt::format("with its aliases and included files, it is past {} entries or {} MiB",
                      limits::pipeline_file_entries, limits::pipeline_file_bytes >> 20));
    }
    if (depth > deepest) {
      open_.back().entry.refuse(fmt::format("it is nested more than {} deep", deepest));
    }
    for (const Entry& child : entry.children) {
      spend(child, depth + 1);
    }
  }

  std::vector<Open> open_;
  std::map<YAML::anchor_t, Entry> anchored_;
  int& entries_left_;
  std::int64_t copied_bytes_ = 0;
};

/// With line feeds for line ends. A tab that indents is refused here, since the parser takes some
/// for part of the text before them.
std::string tidy_lines(const std::string& text, Entry place) {
  std::string tidy;
  bool is_indenting = true;
  bool has_tab = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\r' && text[at + 1] == '\n') {
      continue;
    }
    const bool ends_line = letter == '\n' || letter == '\r';
    const bool is_blank = letter == ' ' || letter == '\t';
    if (is_indenting && has_tab && !is_blank && !ends_line && letter != '#') {
      place.refuse("YAML is indented with spaces, and this line has a tab");
    }
    has_tab = !ends_line && (has_tab || letter == '\t');
    is_indenting = ends_line || (is_indenting && is_blank);
    place.line += ends_line ? 1 : 0;
    tidy += ends_line ? '\n' : is_indenting && is_blank ? ' ' : letter;
  }
  return tidy;
}

void emit(YAML::Emitter& out, const Entry& entry) {
  const bool is_flat = std::ranges::all_of(
      entry.children, [](const Entry& child) { return child.kind == Entry::Kind::Text; });
  if (entry.kind == Entry::Kind::Text) {
    out << entry.value;
  } else if (entry.kind == Entry::Kind::List) {
    out << (is_flat ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
    for (const Entry& child : entry.children) {
      emit(out, child);
    }
    out << YAML::EndSeq;
  } else {
    out << (entry.children.empty() ? YAML::Flow : YAML::Block) << YAML::BeginMap;
    for (const Entry& child : entry.children) {
      out << YAML::Key << child.key;
      emit(out << YAML::Value, child);
    }
    out << YAML::EndMap;
  }
}

}  // namespace

Entry Entry::read(const std::filesystem::path& path, int& entries_left) {
  Entry root{.file = std::make_shared<const std::filesystem::path>(path)};
  const auto decode = [&] {
    const MappedFile mapped(path);
    if (std::ssize(mapped.bytes()) > limits::pipeline_file_bytes) {
      fail("the file may have at most {} MiB", limits::pipeline_file_bytes >> 20);
    }
    return io::decode_text(mapped.bytes(), path);
  };
  const std::string text = with_context(naming(path), decode);
  Assembler assembler(root, entries_left);
  const std::string tidy = tidy_lines(text, root);
  try {
    std::istringstream stream(tidy);
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(assembler)) {
    }
  } catch (const YAML::Exception& error) {
    root.line = error.mark.line + 1;
    const std::size_t odd_space = tidy.find("\u00a0");
    root.refuse(fmt::format(
        "this is not valid YAML: {}{}", printable(error.msg),
        odd_space == std::string::npos
            ? ""
            : fmt::format("; line {} has a no-break space, which YAML takes for a letter",
                          1 + std::ranges::count(tidy.substr(0, odd_space), '\n'))));
  }
  std::vector<Entry>& documents = assembler.documents();
  std::erase_if(documents, [](const Entry& document) { return document.kind == Kind::Empty; });
  if (documents.size() > 1) {
    documents[1].refuse("a second YAML document starts here, and the file may hold only one");
  }
  return documents.empty() ? root : std::move(documents[0]);
}

std::string Entry::to_yaml() const {
  YAML::Emitter out;
  emit(out, *this);
  return std::string(out.c_str()) + '\n';
}

}  // namespace stagewise
