// A report as one page, whose script draws the JSON form that is inside it.

#include "libpipeline/report/forms.hpp"
#include "report_page.hpp"

namespace stagewise {

std::string report_as_html(const Report& report) {
  // "<" occurs in JSON only within strings, where no name may end the script element.
  std::string data;
  for (const char character : report_as_json(report)) {
    character == '<' ? data += "\\u003c" : data += character;
  }
  constexpr std::string_view mark = "REPORT_DATA";
  std::string page(report_page);
  return page.replace(page.find(mark), mark.size(), data);
}

}  // namespace stagewise
