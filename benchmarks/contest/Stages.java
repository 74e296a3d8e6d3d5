// Times one MOA learner's reading and learning apart, and prints the figures as JSON.
// Arguments: an ARFF file, a learner in MOA's notation, the rows and the least seconds of the
// warm-up, and seconds to keep repeating.

import com.yahoo.labs.samoa.instances.Instance;
import java.io.ByteArrayOutputStream;
import java.io.ObjectOutputStream;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import moa.classifiers.Classifier;
import moa.classifiers.meta.StreamingRandomPatches;
import moa.classifiers.rules.RuleClassifier;
import moa.classifiers.trees.HoeffdingTree;
import moa.core.Example;
import moa.evaluation.BasicClassificationPerformanceEvaluator;
import moa.options.ClassOption;
import moa.streams.ArffFileStream;

public class Stages {
    // This thread's time leaves out the JIT compiler and the garbage collector, in MOA's favour.
    static double clock() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() / 1e9;
    }

    static Classifier build(String notation, ArffFileStream stream) throws Exception {
        Classifier learner =
                (Classifier) ClassOption.cliStringToObject(notation, Classifier.class, null);
        learner.prepareForUse();
        learner.setModelContext(stream.getHeader());
        return learner;
    }

    static double accuracy(Classifier learner, List<Example<Instance>> rows) {
        BasicClassificationPerformanceEvaluator score = new BasicClassificationPerformanceEvaluator();
        for (Example<Instance> row : rows) {
            score.addResult(row, learner.getVotesForInstance(row));
            learner.trainOnInstance(row);
        }
        return score.getFractionCorrectlyClassified();
    }

    static int rulesOrNodes(Classifier learner) throws Exception {
        if (learner instanceof HoeffdingTree) {
            return ((HoeffdingTree) learner).getNodeCount();
        }
        if (learner instanceof RuleClassifier) {
            Field rules = RuleClassifier.class.getDeclaredField("ruleSet");
            rules.setAccessible(true);
            return ((List<?>) rules.get(learner)).size();
        }
        int nodes = 0;
        for (Classifier member : (Classifier[]) learner.getSublearners()) {
            nodes += rulesOrNodes(member);
        }
        return nodes;
    }

    static int savedBytes(Classifier learner) throws Exception {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
            // This one cannot be serialised, so its trees stand for it.
            boolean byParts = learner instanceof StreamingRandomPatches;
            out.writeObject(byParts ? learner.getSublearners() : learner);
        }
        return bytes.size();
    }

    public static void main(String[] arguments) throws Exception {
        double start = clock();
        ArffFileStream stream = new ArffFileStream(arguments[0], -1);
        stream.prepareForUse();
        List<Example<Instance>> rows = new ArrayList<>();
        while (stream.hasMoreInstances()) {
            rows.add(stream.nextInstance());
        }
        double reading = clock() - start;

        int warmUp = Math.min(Integer.parseInt(arguments[2]), rows.size());
        double warm = clock() + Double.parseDouble(arguments[3]);
        do {
            accuracy(build(arguments[1], stream), rows.subList(0, warmUp));
        } while (clock() < warm);
        List<Double> seconds = new ArrayList<>();
        double until = clock() + Double.parseDouble(arguments[4]);
        Classifier learner;
        double accuracy;
        do {
            learner = build(arguments[1], stream);
            start = clock();
            accuracy = accuracy(learner, rows);
            seconds.add(clock() - start);
        } while (clock() < until);
        Collections.sort(seconds);
        System.out.println(
                "{\"accuracy\": " + accuracy
                        + ", \"parts\": " + rulesOrNodes(learner)
                        + ", \"bytes\": " + savedBytes(learner)
                        + ", \"reading\": " + reading
                        + ", \"learning\": " + seconds.get(seconds.size() / 2)
                        + "}");
    }
}
