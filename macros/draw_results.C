// Draw the main figures from results.root, as a start for your own ROOT style.
//
//   root -l -b -q 'draw_results.C("out/results.root", "out/root_figures.pdf")'

#include <TCanvas.h>
#include <TFile.h>
#include <TGraphErrors.h>
#include <TH1.h>
#include <TLatex.h>
#include <TLegend.h>
#include <TMultiGraph.h>
#include <TObjString.h>
#include <TSystem.h>

#include <memory>
#include <vector>

// A histogram under curves/ holds one point in each odd bin. This gives the points exactly.
TGraphErrors *curve_graph(TFile &file, const TString &name)
{
   auto *histogram = file.Get<TH1>("curves/" + name);
   if (!histogram)
      return nullptr;
   auto *graph = new TGraphErrors();
   for (int bin = 1; bin <= histogram->GetNbinsX(); bin += 2) {
      graph->AddPoint(histogram->GetBinCenter(bin), histogram->GetBinContent(bin));
      graph->SetPointError(graph->GetN() - 1, 0, histogram->GetBinError(bin));
   }
   return graph;
}

struct CurveStyle {
   TString name, label, option;
};

void draw_curves(TFile &file, const char *axes, const std::vector<CurveStyle> &curves)
{
   auto *all = new TMultiGraph("", axes);
   auto *legend = new TLegend(0.15, 0.80, 0.95, 0.94);
   const int colours[] = {kAzure + 2, kOrange + 7, kBlack, kGray + 2};
   int index = 0;
   for (const auto &curve : curves) {
      if (auto *graph = curve_graph(file, curve.name)) {
         graph->SetLineColor(colours[index]);
         graph->SetMarkerColor(colours[index]);
         graph->SetLineStyle(curve.option == "L" ? index : 1);
         graph->SetMarkerStyle(index ? 23 + index : 20);
         graph->SetMarkerSize(index > 1 ? 1.2 : 0.6);
         all->Add(graph, curve.option);
         legend->AddEntry(graph, curve.label, curve.option);
      }
      ++index;
   }
   if (!all->GetListOfGraphs())
      return;
   gPad->SetMargin(0.15, 0.05, 0.13, 0.22);
   all->Draw("A");
   legend->SetBorderSize(0);
   legend->SetTextSize(0.035);
   legend->SetNColumns(2);
   legend->Draw();
   // TText, not TLatex: the label is the user's text.
   auto *label = new TText(0.15, 0.95, file.Get<TObjString>("label")->GetName());
   label->SetNDC();
   label->SetTextSize(0.04);
   label->Draw();
}

void draw_results(const char *input, const char *output)
{
   std::unique_ptr<TFile> file(TFile::Open(input));
   if (!file || !file->Get("format_version")) {
      ::Error("draw_results", "%s is not a results.root of nimrod-ml", input);
      gSystem->Exit(2);
   }
   TCanvas canvas("results", "results", 1500, 1000);
   canvas.Divide(3, 2);
   canvas.cd(1);
   draw_curves(*file, ";E_{ex}/A (MeV);T_{ap} (MeV)",
               {{"caloric", "Laboratory frame", "P"}, {"caloric_source_frame", "Source frame", "P"}});
   int pad = 2;
   for (const TString axis : {"ex_per_a", "t_ap"}) {
      canvas.cd(pad++);
      draw_curves(*file, axis == "t_ap" ? ";Threshold in T_{ap} (MeV);Test accuracy" : ";Threshold in E_{ex}/A (MeV);Test accuracy",
                  {{"confusion_" + axis, "Bayesian networks", "P"},
                   {"optimal_" + axis, "Ideal classifier", "L"},
                   {"baseline_" + axis, "max(p, 1 - p)", "L"},
                   {"median_" + axis, "Sample median", "P"}});
   }
   canvas.cd(4);
   draw_curves(*file, ";E_{ex}/A (MeV);Latent variable", {{"latent_ex_per_a", "Mean and spread", "P"}});
   canvas.cd(5)->SetLogy();
   draw_curves(*file, ";E_{ex}/A (MeV);Fisher information (1/MeV^{2})", {{"fisher_information", "Fisher information", "P"}});
   canvas.cd(6);
   draw_curves(*file, ";E_{ex}/A (MeV);Heat capacity", {{"heat_capacity", "From the polynomial", "P"}});
   canvas.SaveAs(output);
}
