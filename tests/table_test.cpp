#include <ffwd/table.hpp>

#include "support/files.hpp"
#include "support/support.hpp"

namespace table_test {

const FitOptions low_effort{.effort = 0.1, .threads = 1};

// The kind follows from the length, and the price from the length and the colour.
std::string make_clean_table() {
  std::string text = "id,length,colour,note,kind,price\n";
  for (int i = 1; i <= 60; ++i) {
    const double length = (i * 37 % 61) / 4.0;
    text += detail::str_cat({i, ",", i == 7 ? "NA" : detail::str_cat({length}),
                             i % 3 == 0 ? ",red," : ",blue,", "\"row \"\"", i, "\"\"\",",
                             length > 7 ? "long," : "short,",
                             1e9 + 2 * length + (i % 3 == 0 ? 10 : 0), "\n"});
  }
  return text;
}

std::string replace_all(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t i = 0; (i = text.find(from, i)) != text.npos; i += to.size())
    text.replace(i, from.size(), to);
  return text;
}

detail::table::TableData read_text(const std::string& text,
                                   const TableOptions& options = {.targets = {"kind"}}) {
  const test::TemporaryDirectory directory;
  return detail::table::read_table(directory.write("data.csv", text), options);
}

std::vector<double> get_values(const detail::table::TableData& table) {
  std::vector<double> values = table.targets[0].values;
  for (const auto& column : table.inputs) values.append_range(column.values);
  return values;
}

std::string predict_text(const TableModel& model, const std::string& text) {
  const test::TemporaryDirectory directory;
  std::ostringstream out;
  model.predict_file(directory.write("data.csv", text), out);
  return out.str();
}

TEST_CASE("Variants of a file are read as the clean file is", "[table]") {
  const std::string clean = make_clean_table();
  const auto expected = read_text(clean);
  CHECK(detail::table::format_column_summaries(expected.columns) ==
        std::vector<std::string>{"length: numbers from 0.25 to 15, 1 missing",
                                 "colour: 2 categories ('blue', 'red')",
                                 "kind: target, 2 classes ('long', 'short')",
                                 "price: numbers from 1000000001 to 1000000038.5",
                                 "id: left out, as distinct integers with the name of an "
                                 "identifier; to use them, pass --numbers",
                                 "note: left out, as text whose cells are mostly distinct"});
  const std::string semicolons = replace_all(clean, ",", ";");
  for (const std::string& text :
       {semicolons,
        replace_all(semicolons, ".", ","),
        replace_all(clean, ",", "\t"),
        "sep=;\n" + semicolons,
        "\xEF\xBB\xBF" + clean,
        replace_all(clean, "\n", "\r\n"),
        replace_all(clean, "\n", "\r"),
        replace_all(clean, "\n", "\n\n,,,,,\n"),
        replace_all(clean, "\n", ",\n"),
        "Parts, as sold\n\n" + clean,
        "Parts,,,,,\nMade:,2024,,,,\n" + clean,
        replace_all(clean, ",", " , "),
        replace_all(clean, ",", "  \t "),
        "# " + clean,
        "#" + clean,
        "# a, b, c, d, e, f\n" + replace_all(clean, "\n9,", "\n#restart\n# 1,2,red,x,long,3\n9,"),
        "rate,1,x,y,z,2\n" + clean + "\nEnd of data\nTime: 3 s,,,,,\n",
        replace_all(clean, "price\n", "price\n,m,,,-,$\n"),
        clean.substr(0, clean.size() - 1),
        replace_all(clean, "NA", "?"),
        replace_all(clean, "NA", ""),
        replace_all(clean, "NA", "-"),
        replace_all(clean, "kind", "KIND"),
        replace_all(clean, "price\n", "price\n-,-,,,-,-\n"),
        replace_all(clean, "red,\"row \"\"3", "Red,\"row\n\"\"3"),
        replace_all(clean, ",red,", ",\"red\",")}) {
    CAPTURE(text.substr(0, 120));
    CHECK(get_values(read_text(text)) == get_values(expected));
  }
  CHECK(get_values(read_text(clean.substr(clean.find('\n') + 1),
                             {.targets = {"5"}, .ignore = {"1"}})) == get_values(expected));
}

TEST_CASE("A dash among numbered classes is no class", "[table]") {
  const std::string numbered =
      replace_all(replace_all(make_clean_table(), "long,", "1,"), "short,", "0,");
  const auto table = read_text(numbered + "61,1,red,x,-,5\n");
  CHECK(table.targets[0].labels == std::vector<std::string>{"0", "1"});
  CHECK(table.rows.size() == 60);
}

TEST_CASE("Numbers are read in any common notation, and never by a guess", "[table]") {
  using detail::table::DecimalMark;
  using detail::table::parse_number;
  CHECK(parse_number("1,234", DecimalMark::dot) == 1234);
  CHECK(parse_number("1,234", DecimalMark::comma) == 1.234);
  CHECK(parse_number("1.234", DecimalMark::comma) == 1234);
  CHECK(parse_number("0.234", DecimalMark::comma) == 0.234);
  CHECK(parse_number("-$1,234.5", DecimalMark::unknown) == -1234.5);
  CHECK(parse_number("1 234,5", DecimalMark::dot) == 1234.5);
  CHECK(parse_number("(3.5)", DecimalMark::dot) == -3.5);
  CHECK(parse_number("+12.5 %", DecimalMark::dot) == 0.125);
  CHECK(parse_number("-1.5D+03", DecimalMark::dot) == -1500);
  CHECK_THROWS_ERROR("may mean", parse_number("1,234", DecimalMark::unknown));
  for (const char* cell : {"1,2,3", "01.02.2024", "12a", "1D2", "--1", "inf", "1e99", "$", "%"})
    CHECK(!parse_number(cell, DecimalMark::dot));
}

TEST_CASE("Quantities are parsed, and converted between compatible units", "[table]") {
  using detail::table::DecimalMark;
  const auto parse_value = [](const char* cell) {
    return detail::table::parse_quantity(cell, DecimalMark::dot).value().value;
  };
  CHECK(parse_value("-1,250.5 °C") == -1250.5);
  CHECK(parse_value("120m2") == 120);
  CHECK(parse_value("CHF 12.50") == 12.5);
  CHECK(parse_value("1:02:03") == 3723);
  CHECK(parse_value("12:30 am") == 1800);
  CHECK(parse_value("1.5e+03 N") == 1500);
  CHECK(parse_value("5 eV") == 5);
  using detail::table::convert_to_unit;
  CHECK(convert_to_unit({5, "KW"}, "kW") == 5);
  CHECK(convert_to_unit({5, "Mbar"}, "bar") == 5e6);
  CHECK(!convert_to_unit({5, "nm"}, "Nm"));
  for (const char* cell : {"B12", "190Nm@ 2000rpm", "kg", "1:2", "1/3", "4x2"}) {
    CAPTURE(cell);
    CHECK(!detail::table::parse_quantity(cell, DecimalMark::dot));
  }
}

TEST_CASE("A date is the same day in any usual spelling", "[table]") {
  const auto parse_days = [](const char* text, const char* order) {
    return detail::table::parse_date(text, order).transform([](const auto& date) {
      return date.days;
    });
  };
  for (const char* text :
       {"2024-02-03", "2024/2/3", "20240203", "03.02.2024", "3/2/24", "3 Feb 2024", "03-FEB-24",
        "February 3rd, 2024", "Sat, 3 Feb 2024", "2024-02-03T00:00:00Z"}) {
    CAPTURE(text);
    CHECK(parse_days(text, "dmy") == 19'756);
  }
  CHECK(parse_days("2/3/2024 6:00 PM", "mdy") == 19'756.75);
  CHECK(parse_days("2024-02-03 06:00:00+01:00", "mdy") == 19'756.25);
  for (const char* text : {"2023-02-29", "1.2.3", "12-34", "CA-2019-15", "May"})
    CHECK(!parse_days(text, "dmy"));
  CHECK(detail::table::compute_date_feature(19'756, detail::table::DateFeature::weekday) == 5);
}

TEST_CASE("The order of a date's fields is never guessed", "[table]") {
  std::string text = "day,y\n";
  for (int i = 1; i <= 12; ++i) text += detail::str_cat({i, "/3/2024,", i, ".5\n"});
  const auto read_order = [&](const std::string& last_row, const std::vector<std::string>& dates) {
    return read_text(text + last_row, {.targets = {"y"}, .dates = dates})
        .inputs[0]
        .notation.date_order;
  };
  CHECK_THROWS_ERROR("line 2, day: '1/3/2024' may have the day or the month", read_order("", {}));
  CHECK(read_order("", {"day:mdy"}) == "mdy");
  CHECK(read_order("13/3/2024,1\n", {}) == "dmy");
  CHECK_THROWS_ERROR("line 14, day: 'soon' is not a date", read_order("soon,1\n", {}));
}

TEST_CASE("A malformed table is an error that names the line and the cause", "[table]") {
  const std::string clean = make_clean_table();
  CHECK_THROWS_ERROR("line 8, length: '1.5x' is not a number",
                     read_text(replace_all(clean, "NA", "1.5x")));
  CHECK_THROWS_ERROR("line 8 has 7 cells", read_text(replace_all(clean, "NA", "1,5")));
  CHECK_THROWS_ERROR("line 8 has 5 cells", read_text(replace_all(clean, "NA,", "")));
  CHECK_THROWS_ERROR("line 8 opens a quote",
                     read_text(replace_all(clean, ",NA,blue,\"row \"\"7\"\"\"", ",\"NA,blue,x")));
  CHECK_THROWS_ERROR("line 4, colour: the text is not UTF-8", read_text(replace_all(clean, "red",
                                                                                    "r\xE9"
                                                                                    "d")));
  CHECK_THROWS_ERROR("UTF-16", read_text(std::string("\xFF\xFEi\0d\0", 6)));
  CHECK_THROWS_ERROR("row of totals",
                     read_text(clean + ",,,,,60000001115\n", {.targets = {"price"}}));
  CHECK_THROWS_ERROR("line 62 has 2 cells", read_text(clean + "61,1.5"));
  CHECK_THROWS_ERROR("line 10 has 1 cells",
                     read_text(replace_all(clean, "\n9,", "\nPart two\n9,")));
  CHECK_THROWS_ERROR("pass --skip 1", read_text("a,kind,c,d,e,f\n" + clean));
  CHECK_THROWS_ERROR("no rows", read_text("\n\n"));
  CHECK_THROWS_ERROR("limit of 20000 columns", read_text(clean + std::string(30'000, ',')));
  CHECK_THROWS_ERROR("limit of 1048576 bytes", read_text(clean + std::string(2'000'000, 'x')));
  CHECK_THROWS_ERROR("no column 'size', only 'id', 'length'",
                     read_text(clean, {.targets = {"size"}}));
  CHECK_THROWS_ERROR("cannot be regressed", read_text(clean, {.targets = {"kind", "price"}}));
  CHECK_THROWS_ERROR("write #2 or #3",
                     read_text(replace_all(clean, "colour", "2"), {.targets = {"2"}}));
  CHECK_THROWS_ERROR("several columns are named 'length'",
                     read_text(replace_all(clean, "colour", "length")));
}

TEST_CASE("A saved table model needs nothing but the rows", "[table]") {
  const test::TemporaryDirectory directory;
  const test::DecimalCommaLocale locale;
  const auto path = directory.write("data.csv", replace_all(make_clean_table(), "long,", "=1+1,"));
  const TableFit fit = Table(path, {.targets = {"kind"}, .ignore = {"price"}}).fit(low_effort);
  CHECK(fit.scores[0].model > 0.9);
  CHECK(fit.scores[0].constant < 0.6);
  save(fit.model.network(), directory / "model");
  const TableModel model(directory / "model");

  CHECK(model.predict({{"length", 13.5}, {"Colour", "green"}}).label == "=1+1");
  CHECK(model.predict({{"length", 1}, {"colour", ""}}).values[1] > 0.9);
  CHECK_THROWS_ERROR("no 'colour'", model.predict({{"length", 1}}));
  const std::string output = predict_text(model, "colour,length\nred,13.5\nblue,1\n");
  CHECK(output.starts_with("predicted kind,P(=1+1),P(short)\n'=1+1,"));
  CHECK(std::ranges::count(output, '\n') == 3);
  CHECK(predict_text(model, "Length;x;colour\n13,5;a;red\n\n1;b;blue") == output);
  CHECK(predict_text(model, "1,13.5,red,a,0\n2,1,blue,b,0\n") == output);
  CHECK_THROWS_ERROR("no column 'colour'", predict_text(model, "length,x\n1,2\n"));
  CHECK_THROWS_ERROR("line 3, length: 'big' is not",
                     predict_text(model, "length,colour\n1,red\nbig,red\n"));
  CHECK_THROWS_ERROR("not trained on a table", TableModel(Network<float>({1, 1})));
}

TEST_CASE("Every row of a small file is predicted, from the right cells", "[table]") {
  const auto train_model = [](const std::string& header, const auto& make_row) {
    std::string text = header;
    for (int i = 0; i < 12; ++i) text += make_row(i * 5 % 12);
    const test::TemporaryDirectory directory;
    return Table(directory.write("data.csv", text), {.targets = {"y"}, .task = Task::Regress})
        .fit(low_effort)
        .model;
  };
  const TableModel one =
      train_model("y;a\n", [](int i) { return detail::str_cat({i, ";", i, ",5\n"}); });
  const std::string expected = predict_text(one, "a,y\n1.5,0\n2.5,0\n");
  for (const char* text : {"a\n1.5\n2.5\n", "1.5\n2.5\n", "a\n1,5\n2,5\n", "1,5\n2,5\n"})
    CHECK(predict_text(one, text) == expected);
  CHECK_THROWS_ERROR("may mean", predict_text(one, "a\tb\n2.000\t1\n"));

  const TableModel spectra = train_model(
      "y,400,410\n", [](int i) { return detail::str_cat({i, ",", i % 5, ",", i % 3, "\n"}); });
  CHECK(predict_text(spectra, "410,400\n,2\n") == predict_text(spectra, "0,2,\n"));
}

TEST_CASE("An empty row keeps its position among the predictions", "[table]") {
  const test::TemporaryDirectory directory;
  const std::string clean = make_clean_table();
  const auto path = directory.write("data.csv", clean.substr(0, clean.find("\n13,")));  // for speed
  const TableModel two =
      Table(path, {.targets = {"kind"}, .ignore = {"price"}}).fit(low_effort).model;
  const std::string expected =
      predict_text(two, "length,colour,x\n,,a\n1,red,b\n,,c\n9,blue,d\n,,e\n");
  CHECK(std::ranges::count(expected, '\n') == 6);
  for (const char* text : {"length,colour\n,\n1,red\n,\n9,blue\n,",
                           "length,colour\r\n\r\n,\r\n1,red\r\n \r\n\"\",\r\n9,blue\r\n,,,\r\n\r\n",
                           "Parts\t\n\t\nlength\tcolour\n\t\n1\tred\n\t\n9\tblue\n\t\n",
                           ",,,,\n1,1,red,a,0\n,,\n2,9,blue,b,0\n,,,,\n"}) {
    CAPTURE(text);
    CHECK(predict_text(two, text) == expected);
  }
  std::ostringstream out;
  CHECK(two.predict_file(directory.write("new.csv", "length,colour\n1,red\n\n,\n\n"), out) ==
        std::vector<std::string>{
            "blank lines between rows got no prediction, first on line 3",
            "empty rows were predicted with every value missing, first on line 4"});
  CHECK(two.predict_file(directory.write("new.csv", "length,colour\n-,-\n1,red\n"), out) ==
        std::vector<std::string>{"line 2 was skipped as the header's underline"});

  const TableModel one =
      Table(path, {.targets = {"kind"}, .ignore = {"price", "colour"}}).fit(low_effort).model;
  const std::string column = predict_text(one, "length\n1\nNA\nNA\n9\nNA\n");
  CHECK(predict_text(one, "length\n1\n\n\n9\n\"\"\n\n\n") == column);
}

TEST_CASE("Rows that were appended to a gzipped table are not lost", "[table]") {
  CHECK_THROWS_ERROR("followed by bytes that are not gzip",
                     Table(FFWD_TESTS_DIRECTORY "/faults/lost_rows.csv.gz", {.targets = {"#1"}}));
}

TEST_CASE("A regression keeps the digits that a float would lose", "[table]") {
  const test::TemporaryDirectory directory;
  const TableFit fit = Table(directory.write("data.csv", make_clean_table()),
                             {.targets = {"price"}, .ignore = {"kind"}})
                           .fit(low_effort);
  CHECK(fit.scores[0].model > 0.9);
  CHECK(std::abs(fit.model.predict({{"length", 5}, {"colour", "red"}}).values[0] - (1e9 + 20)) <
        1.5);
}

TEST_CASE("The area under the curve counts ties as half", "[table]") {
  CHECK(detail::table::compute_auc(Matrix<double>{{0, 1, 0, 1}},
                                   Matrix<double>{{0.1, 0.4, 0.4, 0.8}}, 0) == 3.5 / 4);
}

TEST_CASE("A table model of format version 1 predicts what it did", "[table]") {
  const TableModel model(test::fs::path(FFWD_TESTS_DIRECTORY "/recorded/v1-table.safetensors"));
  CHECK(std::abs(model.predict({{"size", 12}, {"colour", "red"}}).values[0] - 1033.7443) < 1e-3);
  CHECK(std::abs(model.predict({{"size", ""}, {"colour", "blue"}}).values[0] - 1063.4271) < 1e-3);
  CHECK(std::abs(model.predict({{"size", 40}, {"colour", "green"}}).values[0] - 1083.9116) < 1e-3);
}

TEST_CASE("A table model of format version 2 predicts what it did", "[table]") {
  // ffwd-tabular 0.2 trained the model and wrote the predictions, with --interval 0.8.
  const std::string prefix = FFWD_TESTS_DIRECTORY "/recorded/v2-table";
  const TableModel model(test::fs::path(prefix + ".safetensors"));
  std::stringstream out;
  model.predict_file(prefix + "-rows.csv", out, {.interval = 0.8});
  const auto parse_values = [](const std::string& text) {
    std::istringstream cells(replace_all(text.substr(text.find('\n')), ",", " "));
    return std::vector(std::istream_iterator<double>(cells), {});
  };
  const std::vector<double> actual = parse_values(out.str());
  const std::vector<double> expected =
      parse_values(test::read_file_bytes(prefix + "-predictions.csv"));
  REQUIRE((actual.size() == 12 && expected.size() == 12));
  for (std::size_t i = 0; i < expected.size(); ++i) CHECK(std::abs(actual[i] - expected[i]) < 1e-4);

  // Its output is clipped to the range of its targets, outside which it has no gradient.
  Network<float> net = model.network();
  const Matrix<float> inputs = Matrix<float>::Zero(net.input_size(), 2);
  const Matrix<float> targets = net.feedforward(inputs);
  CHECK_THROWS_ERROR("clips that output",
                     train(net, inputs, Matrix<float>(targets.array() + 100), {.epochs = 1}));
  CHECK(train(net, inputs, targets, {.epochs = 1}).epochs.size() == 1);
  Trainer<float> trainer(net);
  trainer.step(inputs, targets);
  CHECK_THROWS_ERROR("clips that output",
                     trainer.step(inputs, Matrix<float>(targets.array() + 100)));
}

}  // namespace table_test
