// Each script walks the words before the cursor to find the place that they lead to, and then
// suggests what that place takes. After a command for the node it suggests nothing.
#include "client/cli/grammar/completion.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace lapse::cli {
namespace {

constexpr const char* kBash = R"sh(# Completion for lapse, made by: lapse completion bash
_lapse() {
  local place=lapse option='' word cur=${COMP_WORDS[COMP_CWORD]} rest=" $COMP_LINE" words=() found=()
  # Bash cuts a word such as HOST:PORT into three.
  for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    [[ $rest == [[:space:]]* ]] && words+=('')
    words[-1]+=$word
    rest=${rest#*"$word"}
  done
  for word in "${words[@]:1:${#words[@]}-2}"; do
@WALK@
  done
  if [[ -z $option && ${words[-1]} == --*=* ]]; then
    option=${words[-1]%%=*}
    cur=${cur#=}
  fi
  if [[ $option ]]; then
    case "$place $option" in
      @FILE_OPTIONS@)
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -f -- "$cur")
        return
        ;;
@CHOICES@    esac
  elif [[ $cur == -* ]]; then
    case $place in
@OPTIONS@    esac
  else
    case $place in
@WORDS@    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "${found[*]}" -- "$cur")
}
complete -F _lapse lapse
)sh";

constexpr const char* kZsh = R"sh(#compdef lapse
# Completion for lapse, made by: lapse completion zsh
_lapse() {
  local place=lapse option='' word
  local -a found
  for word in "${(@)words[2,CURRENT-1]}"; do
@WALK@
  done
  if [[ -z $option && $PREFIX == --*=* ]]; then
    option=${PREFIX%%=*}
    compset -P 1 '*='
  fi
  if [[ -n $option ]]; then
    case "$place $option" in
      @FILE_OPTIONS@)
        _files
        return
        ;;
@CHOICES@    esac
  elif [[ $PREFIX == -* ]]; then
    case $place in
@OPTIONS@    esac
  else
    case $place in
@WORDS@    esac
  fi
  _describe lapse found
}
# It is either loaded from $fpath, or sourced.
if [[ ${funcstack[1]} == _lapse ]]; then _lapse "$@"; else compdef _lapse lapse; fi
)sh";

constexpr const char* kWalk = R"sh(    if [[ -n $option ]]; then
      option=''
      continue
    fi
    case "$place $word" in
      @PLACES@) place+=" $word" ;;
      @VALUE_OPTIONS@) option=$word ;;
      "$place -"*) ;;
      *) [[ $place == lapse ]] && return 1 ;;
    esac)sh";

constexpr const char* kFish = R"sh(# Completion for lapse, made by: lapse completion fish
function __lapse_place
    set -l place lapse
    set -l option
    for word in (commandline -opc)[2..]
        if set -q option[1]
            set option
            continue
        end
        switch "$place $word"
            case @PLACES@
                set place "$place $word"
            case @VALUE_OPTIONS@
                set option $word
            case "$place -*"
            case '*'
                test "$place" = lapse; and return
        end
    end
    echo $place
end
function __lapse_at
    string match -q -- $argv[1] (__lapse_place) ''
end
complete -c lapse -f
)sh";

// Quoted in a way that all three shells read alike.
std::string Literal(const std::string& text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}, {"\\", "'\\\\'"}}), "'");
}

// Patterns that match "PLACE WORD".
struct Patterns {
  std::vector<std::string> places;
  std::vector<std::string> value_options;
  std::vector<std::string> file_options;
  std::map<std::string, std::vector<std::string>> choices;
};

// Fish wants a wildcard inside the quotes, and the others outside.
Patterns PatternsOf(const std::vector<Place>& places, const char* wildcard) {
  Patterns patterns;
  for (const Place& place : places) {
    if (&place != &places.front()) patterns.places.push_back(Literal(place.path));
    for (const OptionSyntax& option : place.options) {
      for (const std::string& name : option.names) {
        const std::string pattern = absl::StrCat("'", place.path, wildcard, " ", name, "'");
        if (option.takes_value) patterns.value_options.push_back(pattern);
        if (option.takes_file) patterns.file_options.push_back(pattern);
        if (!option.choices.empty()) patterns.choices[pattern] = option.choices;
      }
    }
  }
  return patterns;
}

// A place's own options, and those of the places above it that it does not define anew.
std::vector<Suggestion> OptionsAt(const Place& place, const std::vector<Place>& places) {
  std::map<std::string, std::string> help_of;
  for (const Place& above : places) {
    if (!(place.path + " ").starts_with(above.path + " ")) continue;
    for (const OptionSyntax& option : above.options) {
      for (const std::string& name : option.names) help_of[name] = option.help;
    }
  }
  std::vector<Suggestion> suggestions;
  suggestions.reserve(help_of.size());
  for (const auto& [name, help] : help_of) suggestions.push_back({name, help});
  return suggestions;
}

// A branch of a `case` that sets `found`.
std::string Branch(const std::string& pattern, const std::vector<Suggestion>& suggestions,
                   bool with_help) {
  if (suggestions.empty()) return "";
  const auto append = [&](std::string* out, const Suggestion& each) {
    *out += with_help && !each.help.empty() ? Literal(each.word + ":" + each.help) : each.word;
  };
  return absl::StrCat("      ", pattern, ") found=(", absl::StrJoin(suggestions, " ", append),
                      ") ;;\n");
}

std::string BourneScript(const char* outline, const std::vector<Place>& places, bool with_help) {
  const Patterns patterns = PatternsOf(places, "'*'");
  std::string choices;
  for (const auto& [pattern, values] : patterns.choices) {
    absl::StrAppend(&choices, "      ", pattern, ") found=(", absl::StrJoin(values, " "), ") ;;\n");
  }
  std::string options;
  std::string words;
  for (const Place& place : places) {
    options += Branch(Literal(place.path), OptionsAt(place, places), with_help);
    words += Branch(Literal(place.path), place.words, with_help);
  }
  const std::string walk = absl::StrReplaceAll(
      kWalk, {{"@PLACES@", absl::StrJoin(patterns.places, " | ")},
              {"@VALUE_OPTIONS@", absl::StrJoin(patterns.value_options, " | ")}});
  return absl::StrReplaceAll(outline,
                             {{"@WALK@", walk},
                              {"@FILE_OPTIONS@", absl::StrJoin(patterns.file_options, " | ")},
                              {"@CHOICES@", choices},
                              {"@OPTIONS@", options},
                              {"@WORDS@", words}});
}

std::string FishOption(const OptionSyntax& option) {
  std::string text;
  for (const std::string& name : option.names) {
    text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
  }
  if (option.takes_value) text += option.takes_file ? " -r -F" : " -x";
  if (!option.choices.empty()) text += " -a " + Literal(absl::StrJoin(option.choices, " "));
  return text + " -d " + Literal(option.help);
}

std::string FishScript(const std::vector<Place>& places) {
  const Patterns patterns = PatternsOf(places, "*");
  std::string script =
      absl::StrReplaceAll(kFish, {{"@PLACES@", absl::StrJoin(patterns.places, " ")},
                                  {"@VALUE_OPTIONS@", absl::StrJoin(patterns.value_options, " ")}});
  for (const Place& place : places) {
    const std::string start = absl::StrCat("complete -c lapse -n '__lapse_at \"", place.path);
    for (const Suggestion& each : place.words) {
      absl::StrAppend(&script, start, "\"' -a ", each.word, " -d ", Literal(each.help), "\n");
    }
    for (const OptionSyntax& option : place.options) {
      absl::StrAppend(&script, start, "*\"'", FishOption(option), "\n");
    }
  }
  return script;
}

}  // namespace

std::string CompletionScript(std::string_view shell, const std::vector<Place>& places) {
  if (shell == "fish") return FishScript(places);
  const bool zsh = shell == "zsh";
  return BourneScript(zsh ? kZsh : kBash, places, /*with_help=*/zsh);
}

}  // namespace lapse::cli
