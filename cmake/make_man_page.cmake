# Runs at build time: joins the Markdown `pages` into the man page `output`.
set(text "# NAME\n\n${name} - ${summary}\n")
foreach(page IN LISTS pages)
  file(READ "${page}" body)
  string(APPEND text "\n${body}")
endforeach()
string(APPEND text "\n# SEE ALSO\n\nclaes(1), provider-claes(7), openssl(1), config(5), and the "
                   "whole manual in share/doc/claes.\n")

# A relative link leads nowhere from a terminal, so only its text stays.
string(REGEX REPLACE "\\[([^][]*)]\\([^):]*\\)" "\\1" text "${text}")
file(WRITE "${output}.md" "${text}")
# Smart typography would turn a flag's two hyphens into a dash.
execute_process(COMMAND "${lowdown}" -s -Tman --out-no-smarty -M "title=${name}"
                        -M "section=${section}" -M source=claes "${output}.md"
                OUTPUT_VARIABLE roff COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE "${output}.md")
# A terminal has only one width of type, so code is set in bold.
string(REGEX REPLACE [[\\f(C|\(CR)]] [[\\fB]] roff "${roff}")
file(WRITE "${output}" "${roff}")
